"""The models that the command line names, with an oracle for them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..verification.oracle import Oracle


@dataclass(frozen=True)
class Subject:
    """A model whose outputs are followed by those of its pools, named by `labels`.

    With random weights a wrong pool can leave the logits nearly right, so pools are compared too.
    """

    model: Any
    labels: Sequence[str]
    oracle: Oracle


def concrete_shapes(
    names: Sequence[str], declared: Sequence[Sequence[int | None]], given: Sequence[Sequence[int]]
) -> list[Sequence[Any]]:
    """The shapes to run with: those `given` on the command line, or else the declared ones."""
    if given and len(given) != len(names):
        raise InputError(
            f"--input-shape is given {len(given)} times, but the inputs are {list(names)}"
        )
    for name, stated, shape in zip(names, declared, given or declared, strict=True):
        text = "x".join("?" if size is None else str(size) for size in stated)
        if None in shape:
            raise InputError(f"input {name} has the dynamic shape {text}: give --input-shape")
        if len(shape) != len(stated) or any(
            a not in (None, b) for a, b in zip(stated, shape, strict=True)
        ):
            raise InputError(
                f"--input-shape is {'x'.join(map(str, shape))}, but input {name} has shape {text}"
            )
    return list(given or declared)


def kind_of(model: str) -> str:
    if model.startswith("torchvision:"):
        return "torchvision"
    kind = Path(model).suffix.lower().removeprefix(".")
    if kind not in ("pt2", "onnx", "mlir", "mlirbc"):
        raise InputError(
            f"MODEL is '{model}', but must be a .pt2, .onnx or .mlir file, or torchvision:NAME"
        )
    if not os.path.isfile(model):
        reason = "it is not a file" if os.path.exists(model) else "there is no such file"
        raise InputError(f"cannot open '{model}': {reason}")
    return kind.removesuffix("bc")
