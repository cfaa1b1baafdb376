"""Splitting the requested passes round ours."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..pooling_pass.lowering import NAME, ConvertTorchPoolingToLinalg

_TRUTH = {"true": True, "1": True, "": True, "false": False, "0": False}


@dataclass(frozen=True)
class OurStep:
    """Our pass, on the ops that the `anchors` lead to from the module."""

    lowering: ConvertTorchPoolingToLinalg
    anchors: tuple[str, ...] = ()


# A stock step is the arguments that select its passes.
Step = OurStep | list[str]


def _our_step(options: str, anchors: tuple[str, ...] = ()) -> OurStep:
    settings: dict[str, Any] = {}
    try:
        words = shlex.split(options.strip().removeprefix("{").removesuffix("}"))
    except ValueError as error:
        raise InputError(f"the options of {NAME} are '{options}': {error}") from None
    for word in words:
        key, _, value = word.partition("=")
        if key not in ("strategy", "strict", "target"):
            raise InputError(f"{NAME} has no option '{key}': it takes strategy, strict and target")
        if key == "strict" and value.lower() not in _TRUTH:
            raise InputError(f"strict is '{value}', but must be true or false")
        settings[key] = _TRUTH[value.lower()] if key == "strict" else value
    return OurStep(ConvertTorchPoolingToLinalg(**settings), anchors)


def _grouped(passes: Sequence[OurStep | str]) -> list[Step]:
    steps: list[Step] = []
    for item in passes:
        if isinstance(item, OurStep):
            steps.append(item)
        elif steps and isinstance(steps[-1], list):
            steps[-1].append(item)
        else:
            steps.append([item])
    return steps


def from_flags(flags: Sequence[str]) -> list[Step]:
    split = (flag.lstrip("-").partition("=") for flag in flags)
    return _grouped(
        [
            _our_step(options) if name == NAME else flag
            for flag, (name, _, options) in zip(flags, split, strict=True)
        ]
    )


def from_pipeline(text: str) -> list[Step]:
    if NAME not in text:
        return [[f"--pass-pipeline={text}"]]
    root = re.fullmatch(r"(?s)\s*(builtin\.module|any)\s*\((.*)\)\s*", text)
    if root is None:
        raise InputError(
            f"the pass pipeline is '{text}', but must be wrapped in builtin.module(...)"
        )
    return [
        step if isinstance(step, OurStep) else [f"--pass-pipeline={root[1]}({','.join(step)})"]
        for step in _grouped(list(_flattened(root[2], ())))
    ]


def _flattened(text: str, anchors: tuple[str, ...]) -> Iterator[OurStep | str]:
    for element in _elements(text):
        ours = re.fullmatch(rf"(?s){NAME}\s*(\{{.*\}})?", element)
        nested = re.fullmatch(r"(?s)([\w.]+)\s*\((.*)\)", element)
        if ours:
            yield _our_step(ours[1] or "", anchors)
        elif nested and NAME in element:
            yield from _flattened(nested[2], (*anchors, nested[1]))
        else:
            yield "".join(f"{anchor}(" for anchor in anchors) + element + ")" * len(anchors)


def _elements(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    elements, depth = [""], 0
    for token in re.findall(r"(?s)\"[^\"]*\"|'[^']*'|.", text):
        depth += (token in ("(", "{")) - (token in (")", "}"))
        if depth < 0:
            break
        if token == "," and depth == 0:
            elements.append("")
        else:
            elements[-1] += token
    if depth:
        raise InputError(f"the brackets of the pass pipeline do not match in '{text}'")
    return [element.strip() for element in elements if element.strip()]
