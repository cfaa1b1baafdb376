"""The command line. What is not ours to handle goes to the stock tool as it is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import InputError
from ..pooling_pass.lowering import NAME
from . import stock
from .steps import Step, from_flags, from_pipeline

SPLIT_MARKER = "// -----"


@dataclass
class Arguments:
    input: str = "-"
    output: str = "-"
    split_marker: str | None = None
    output_marker: str = SPLIT_MARKER
    verify: str | None = None
    steps: list[Step] = field(default_factory=list)
    # The remaining options by name, as given.
    options: dict[str, str] = field(default_factory=dict)

    def is_on(self, name: str) -> bool:
        return name in self.options and self.value(name).lower() not in ("false", "0")

    def value(self, name: str) -> str:
        return self.options.get(name, "").partition("=")[2]


def parse(argv: Sequence[str]) -> Arguments:
    known = stock.vocabulary()
    arguments, inputs, flags, pipeline = Arguments(), [], [], None
    words = iter(argv)
    for word in words:
        name, has_value, value = word.lstrip("-").partition("=")
        if word == "-" or not word.startswith("-"):
            inputs.append(word)
        elif name == "split-input-file":
            arguments.split_marker = value or SPLIT_MARKER
        elif name == "verify-diagnostics":
            arguments.verify = value or "all"
        elif name == NAME or name in known.passes:
            flags.append(word)
        else:
            if not has_value and name in known.options_with_values | {"p"}:
                has_value, value = "=", next(words, "")
                if not value:
                    raise InputError(f"the option {word} needs a value")
            if name == "o":
                arguments.output = value
            elif name == "output-split-marker":
                arguments.output_marker = value
            elif name in ("pass-pipeline", "p"):
                pipeline = value
            else:
                arguments.options[name] = f"--{name}{has_value}{value}"
    if len(inputs) > 1:
        raise InputError(f"the inputs are {', '.join(inputs)}, but there may be only one")
    if pipeline is not None and flags:
        raise InputError("'--pass-pipeline' cannot be used with individual pass flags")
    arguments.input = inputs[0] if inputs else "-"
    arguments.steps = from_flags(flags) if pipeline is None else from_pipeline(pipeline)
    return arguments
