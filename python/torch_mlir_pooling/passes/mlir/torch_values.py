"""Reading Torch-dialect values as the plain arguments that the frontends take. No IR is created."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from ...ops.elements import Element
from ...ops.frontends.call import Argument, Opaque, TensorSpec
from ...ops.sizes import Size, symbol
from .diagnostics import text_of
from .resources import elements_of, is_resource
from .torch_dialect import is_value_tensor, value_tensor_parts

ELEMENTS = {
    "f64": Element.F64,
    "f32": Element.F32,
    "f16": Element.F16,
    "bf16": Element.BF16,
    "si64": Element.I64,
    "si32": Element.I32,
    "si16": Element.I16,
    "si8": Element.I8,
    "ui8": Element.U8,
}
# The integers that each quantized type stores.
QUANTIZED = {"!torch.qint8": Element.I8, "!torch.quint8": Element.U8}

# The attributes in which an op can hold a constant tensor.
LITERALS = {
    "torch.vtensor.literal": ("value",),
    "onnx.Constant": tuple(
        f"torch.onnx.value{kind}" for kind in ("", "_float", "_floats", "_int", "_ints")
    ),
}


@dataclass(frozen=True)
class Dimension:
    """The run-time length of a tensor's dimension."""

    tensor: ir.Value
    position: int


@dataclass(frozen=True)
class Integer:
    """The run-time value of a `!torch.int`."""

    value: ir.Value


@dataclass(frozen=True)
class Item:
    """The run-time value of one element of an integer tensor of rank 1."""

    tensor: ir.Value
    position: int


def producer(value: ir.Value) -> ir.Operation | None:
    return value.owner.operation if isinstance(value, ir.OpResult) else None


def name_of(op: ir.Operation | None) -> str:
    """An op's name, looking through `torch.operator` and any `.default` overload."""
    if op is None:
        return ""
    name = text_of(op.attributes["name"]) if op.name == "torch.operator" else op.name
    return str(name).removesuffix(".default")


def users(value: ir.Value) -> Iterator[ir.Operation]:
    """The ops that read `value`. A symbolic shape annotation is not one of them."""
    owners = (use.owner.operation for use in value.uses)
    return (owner for owner in owners if owner.name != "torch.bind_symbolic_shape")


def is_read(value: ir.Value) -> bool:
    return next(users(value), None) is not None


def only_user(value: ir.Value) -> ir.Operation | None:
    """The op that reads `value` as its first operand, if nothing else reads it."""
    readers = list(itertools.islice(users(value), 2))
    return readers[0] if len(readers) == 1 and readers[0].operands[0] == value else None


def declared(value: ir.Value) -> tuple[list[int | None] | None, Element | str | None]:
    """The shape and element type of a value tensor, as far as its type states them."""
    shape, element = value_tensor_parts(value.type)
    return shape, element and ELEMENTS.get(element, element)


def stored_element(value: ir.Value) -> Element | None:
    """The type that a tensor's elements have in memory, if pooling takes it."""
    element = declared(value)[1]
    return element if isinstance(element, Element) else QUANTIZED.get(element or "")


def shapes_agree(first: Sequence[object] | None, second: Sequence[object] | None) -> bool:
    """Whether both ranks are known, and no two static sizes contradict each other."""
    if first is None or second is None or len(first) != len(second):
        return False
    pairs = zip(first, second, strict=True)
    return all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def tensor_spec(value: ir.Value) -> TensorSpec | Opaque:
    if not is_value_tensor(value.type):
        return Opaque(f"has type {value.type}, but only a value tensor can be lowered")
    shape, element = declared(value)
    if shape is None or element is None:
        return Opaque(f"has type {value.type}, but its rank and element type must be known")
    sizes = (symbol(Dimension(value, n)) if size is None else size for n, size in enumerate(shape))
    return TensorSpec(tuple(sizes), element)


def constant(value: ir.Value) -> Any:
    """The value of a scalar constant, or None."""
    op = producer(value)
    if op is not None and op.name in ("torch.constant.int", "torch.constant.float"):
        return op.attributes["value"].value
    if op is not None and op.name == "torch.aten.item":
        return only_element(op.operands[0])
    return None


def text_constant(value: ir.Value) -> str | None:
    op = producer(value)
    return text_of(op.attributes["value"]) if op and op.name == "torch.constant.str" else None


def _size(value: ir.Value) -> Size:
    op = producer(value)
    if isinstance(known := constant(value), int):
        return known
    if op is not None and op.name == "torch.aten.size.int":
        spec, position = tensor_spec(op.operands[0]), constant(op.operands[1])
        rank = len(spec.shape) if isinstance(spec, TensorSpec) else 0
        if isinstance(spec, TensorSpec) and isinstance(position, int) and -rank <= position < rank:
            size = spec.shape[position]
            # A dynamic length is read off the builtin tensor, which needs a type that we know.
            if isinstance(size, int) or stored_element(op.operands[0]):
                return size
    return symbol(Integer(value))


def argument(value: ir.Value) -> Argument:
    op, kind = producer(value), str(value.type)
    if op is not None and op.name == "torch.derefine":
        return argument(op.operands[0])
    if kind == "!torch.none":
        return None
    if kind == "!torch.int":
        return _size(value)
    if op is not None and op.name == "torch.constant.bool":
        return bool(op.attributes["value"].value)
    if kind.startswith(("!torch.vtensor", "!torch.tensor")):
        return tensor_spec(value)
    if op is not None and op.name == "torch.prim.ListConstruct" and kind == "!torch.list<int>":
        return [_size(entry) for entry in op.operands]
    return Opaque(f"is a {kind} whose contents are not known at compile time")


def plain(attribute: ir.Attribute) -> Any:
    """An attribute as a Python number, string or list."""
    if isinstance(attribute, ir.ArrayAttr):
        return [plain(entry) for entry in attribute]
    if isinstance(attribute, ir.StringAttr):
        return text_of(attribute)
    is_number = isinstance(attribute, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr)
    return attribute.value if is_number else str(attribute)


def only_element(value: ir.Value) -> Any:
    """The element of a constant tensor that has just one, or None."""
    return (contents(value, most=1) or [None])[0]


def contents(value: ir.Value, most: int = 16) -> list[Any] | None:
    """The elements of a small constant tensor, or None."""
    found = literal(value) if math.prod(n or 0 for n in declared(value)[0] or ()) <= most else None
    return None if found is None else list(found.ravel().tolist())


def literal(value: ir.Value) -> NDArray[Any] | None:
    """The elements of a tensor that an op simply holds, or None."""
    op, (shape, element) = producer(value), declared(value)
    keys = [key for key in LITERALS.get(name_of(op), ()) if op and key in op.attributes]
    if not (op and keys) or shape is None or None in shape:
        return None
    if isinstance(given := op.attributes[keys[0]], ir.ArrayAttr | ir.IntegerAttr | ir.FloatAttr):
        return np.array(plain(given))
    is_readable = isinstance(element, Element) or not is_resource(given)
    found = elements_of(given, str(element)) if is_readable else None
    return found if found is not None and found.size == math.prod(n or 0 for n in shape) else None
