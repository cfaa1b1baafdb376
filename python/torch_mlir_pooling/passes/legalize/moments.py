"""When a legalization runs."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from torch_mlir import ir


class Moment(enum.Enum):
    # The ops are as they were imported. What is rewritten now can become part of a group.
    IMPORTED = enum.auto()
    # Our groups are emitted, so the ops that they recognise by name are free to be rewritten.
    EMITTED = enum.auto()
    # torch-mlir has converted ONNX to ATen and has decomposed it, so one rewrite serves both.
    DECOMPOSED = enum.auto()
    LINALG = enum.auto()


Legalizations: TypeAlias = Mapping[Moment, Sequence[Callable[[ir.Module], None]]]
