"""The command line. What is not ours to handle goes to the stock tool as it is."""

import os
import re
from collections.abc import Iterator, Sequence

from ...errors import InputError
from ..mlir_files import read_source, run_stock
from .passes import HELP, OURS, Pass, from_pipeline, split_words


class Arguments(dict[str, str]):
    """The options by name, but for the passes. `answer` is what a query such as --help prints."""

    def __init__(self, argv: Sequence[str]) -> None:
        listing = run_stock(["--help-hidden"])[0].decode()
        pass_names = {*OURS, *re.findall(r"(?m)^ {6}--([\w-]+)", listing)}
        valued = {"p", *re.findall(r"(?m)^ {2}--?(?!verify-diag)([\w-]+)[= ]<", listing)}
        inputs: list[str] = []
        flags, words, self.answer = [], _expanded(argv), b""
        for word in words:
            name, has_value, value = word.lstrip("-").partition("=")
            if word in ("-", "--") or not word.startswith("-"):
                inputs += words if word == "--" else [word]
            elif name in pass_names:
                flags.append(Pass(name, value))
            elif re.fullmatch("h|help(-list)?(-hidden)?|list-passes|version|show-dialects", name):
                self.answer = HELP * name.startswith(("h", "list")) + run_stock([word])[0]
            elif name in valued and not has_value and not (value := next(words, "")):
                raise InputError(f"the option {word} needs a value")
            else:
                self["pass-pipeline" if name == "p" else name] = value
        if len(inputs) > 1:
            raise InputError(f"the inputs are {', '.join(inputs)}, but there may be only one")
        if "pass-pipeline" in self and flags:
            raise InputError("'--pass-pipeline' cannot be used with individual pass flags")
        self.input = inputs[0] if inputs else "-"
        self.passes = flags or from_pipeline(self.pop("pass-pipeline", ""))

    def is_on(self, name: str) -> bool:
        return self.get(name, "0").lower() not in ("false", "0")

    def for_stock(self, names: str) -> list[str]:
        """The options whose names match a pattern, with no mention of a pass of ours."""
        values = {name: re.sub(rf"(^|,)({'|'.join(OURS)})(?=,|$)", "", self[name]) for name in self}
        kept = (name for name in self if re.match(names, name) and (values[name] or not self[name]))
        return [f"--{name}={values[name].lstrip(',')}".removesuffix("=") for name in kept]


def _expanded(words: Sequence[str], within: tuple[str, ...] = ()) -> Iterator[str]:
    """As in LLVM's tools, `@file` stands for the words in that file, if there is one."""
    for word in words:
        if word.startswith("@") and os.path.exists(word[1:]) and word not in within:
            text = os.fsdecode(read_source(word[1:]))
            yield from _expanded(split_words(text, f"'{word}'"), (*within, word))
        else:
            yield word
