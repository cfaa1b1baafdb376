"""The parts of torch-mlir's dialects that have no Python API: tensor types and `torch_c` ops.

They are reached through their spelling in IR, and only from here.
"""

import re
from collections.abc import Sequence

from torch_mlir import ir

_VALUE_TENSOR = re.compile(r"!torch\.vtensor(?:<(?:\*|\[([\d?,]*)\]),(.+)>)?")


def is_value_tensor(kind: ir.Type) -> bool:
    return _VALUE_TENSOR.fullmatch(str(kind)) is not None


def value_tensor_parts(kind: ir.Type) -> tuple[list[int | None] | None, str | None]:
    """The shape and the element type's spelling. What the type does not state is None."""
    parts = _VALUE_TENSOR.fullmatch(str(kind))
    sizes, element = parts.groups() if parts else (None, None)
    shape = None if sizes is None else [None if s == "?" else int(s) for s in sizes.split(",") if s]
    return shape, None if element == "unk" else element


def value_tensor_type(shape: Sequence[object], element: str) -> ir.Type:
    """Any size that is not an integer is dynamic."""
    sizes = ",".join(str(size) if isinstance(size, int) else "?" for size in shape)
    return ir.Type.parse(f"!torch.vtensor<[{sizes}],{element}>")


def to_builtin_tensor(value: ir.Value, kind: ir.Type) -> ir.Value:
    return ir.Operation.create("torch_c.to_builtin_tensor", [kind], [value]).result


def from_builtin_tensor(value: ir.Value, kind: ir.Type) -> ir.Value:
    return ir.Operation.create("torch_c.from_builtin_tensor", [kind], [value]).result


def to_i64(value: ir.Value) -> ir.Value:
    return ir.Operation.create("torch_c.to_i64", [ir.IntegerType.get_signless(64)], [value]).result
