"""A Markdown table, printed row by row as results come in."""


class Table:
    def __init__(self, headings: list[str], first_width: int):
        self._widths = [first_width, *(max(len(heading), 8) for heading in headings[1:])]
        self.row(*headings)
        self.row("-" * first_width, *("-" * (width - 1) + ":" for width in self._widths[1:]))

    def row(self, first: str, *others: object) -> None:
        cells = [
            str(cell).rjust(width) for cell, width in zip(others, self._widths[1:], strict=True)
        ]
        print("|", " | ".join([first.ljust(self._widths[0]), *cells]), "|", flush=True)
