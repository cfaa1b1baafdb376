"""Reading Torch-dialect values as the plain arguments that the frontends take. No IR is created."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch_mlir import ir

from ..description.elements import Element
from ..description.sizes import Size, symbol
from ..frontends.call import Argument, Opaque, TensorSpec
from ..toolchain.resources import is_resource, resource_bytes
from ..toolchain.traversal import find_ops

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

# The bindings have no accessors for Torch types, so their text is all there is.
_VALUE_TENSOR = re.compile(r"!torch\.vtensor<(?:\*|\[([\d?,]*)\]),(.+)>")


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
    name = op.attributes["name"].value if op.name == "torch.operator" else op.name
    return str(name).removesuffix(".default")


def users(value: ir.Value) -> Iterator[ir.Operation]:
    """The ops that read `value`. A symbolic shape annotation is not one of them."""
    owners = (use.owner.operation for use in value.uses)
    return (owner for owner in owners if owner.name != "torch.bind_symbolic_shape")


def is_read(value: ir.Value) -> bool:
    return next(users(value), None) is not None


def declared(value: ir.Value) -> tuple[list[int | None] | None, Element | str | None]:
    """The shape and element type of a value tensor, as far as its type states them."""
    parts = _VALUE_TENSOR.fullmatch(str(value.type))
    if parts is None:
        return None, None
    sizes, element = parts.groups()
    shape = None if sizes is None else [None if s == "?" else int(s) for s in sizes.split(",") if s]
    return shape, None if element == "unk" else ELEMENTS.get(element, element)


def tensor_spec(value: ir.Value) -> TensorSpec | Opaque:
    if not str(value.type).startswith("!torch.vtensor"):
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
    return None


def _size(value: ir.Value) -> Size:
    op = producer(value)
    if isinstance(known := constant(value), int):
        return known
    if op is not None and op.name == "torch.aten.size.int":
        spec, position = tensor_spec(op.operands[0]), constant(op.operands[1])
        rank = len(spec.shape) if isinstance(spec, TensorSpec) else 0
        if isinstance(spec, TensorSpec) and isinstance(position, int) and -rank <= position < rank:
            return spec.shape[position]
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


def readers_of_changing_lists(root: ir.Operation) -> set[ir.Operation]:
    """The ops that take a list which some op changes, so that its construction says nothing."""
    in_place = ("append", "insert", "extend", "pop", "Delete", "_set_item", "sort", "add_")
    prefixes = tuple(f"torch.aten.{name}." for name in in_place)
    operands = (op.operands[0] for op in find_ops(root, lambda op: op.name.startswith(prefixes)))
    lists = {value for value in operands if str(value.type) == "!torch.list<int>"}
    return {op for value in lists for op in users(value)}


def contents(value: ir.Value, most: int = 16) -> list[Any] | None:
    """The elements of a small constant tensor, or None."""
    op = producer(value)
    key = {"torch.vtensor.literal": "value", "onnx.Constant": "torch.onnx.value"}.get(name_of(op))
    shape, _ = declared(value)
    if op is None or key is None or key not in op.attributes or shape is None or None in shape:
        return None
    count = int(np.prod([size for size in shape if size is not None]))
    if count > most:
        return None
    attribute = op.attributes[key]
    if is_resource(attribute):
        return _decoded(resource_bytes(attribute), declared(value)[1], count)
    if not isinstance(attribute, ir.DenseIntElementsAttr | ir.DenseFPElementsAttr):
        return None
    if attribute.is_splat:
        return [attribute.get_splat_value().value] * count
    return [attribute[position] for position in range(count)]


def _decoded(data: bytes, element: object, count: int) -> list[Any] | None:
    if not isinstance(element, Element) or element is Element.BF16:
        return None
    is_whole = len(data) == count * element.bits // 8
    return list(np.frombuffer(data, element.value).tolist()) if is_whole else None
