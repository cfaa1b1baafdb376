"""Checks on the MLIR values that the builder is given."""

from dataclasses import dataclass

from torch_mlir import ir

from ...errors import InputError, InvalidPoolingError, UnsupportedPoolingError
from ...ops.elements import Element
from ...ops.rules import Rules
from ...ops.sizes import Shape, symbol
from ..arithmetic import type_of
from ..linalg.tensors import Order, logical
from .pool import Pool


@dataclass(frozen=True)
class Dimension:
    """The handle of a dynamic size, for as long as nothing may be emitted to read it."""

    value: ir.Value
    position: int


def as_operand(name: str, value: object) -> ir.Value:
    """A value for use at the ambient insertion point. An op with one result stands for that."""
    if isinstance(value, ir.OpView | ir.Operation) and len(value.results) == 1:
        value = value.result
    if isinstance(value, ir.Value):
        if value.context != _ambient_context():
            raise InvalidPoolingError(
                f"{name} belongs to another MLIR context than the insertion point"
            )
        return value
    kind = type(value)
    # Each build of MLIR has classes of its own, which all carry this attribute.
    if hasattr(kind, "_CAPIPtr") and not kind.__module__.startswith("torch_mlir."):
        owner = "IREE's own" if kind.__module__.startswith("iree.") else "another package's"
        raise InvalidPoolingError(
            f"{name} is a {kind.__module__}.{kind.__name__}, from {owner} Python bindings. They "
            "hold a separate build of MLIR, whose values the builder cannot use. Build the "
            "function with torch_mlir.ir, and hand the module over as text"
        )
    raise InvalidPoolingError(
        f"{name} is a {kind.__name__}, but must be a torch_mlir.ir.Value, such as an op's result"
    )


def _ambient_context() -> ir.Context:
    try:
        block, location = ir.InsertionPoint.current.block, ir.Location.current
    except ValueError:
        location = None
    if location is None:
        raise InputError(
            "there is nowhere to emit: call emit inside `with ir.Location...` and "
            "`with ir.InsertionPoint(...)`, both from torch_mlir.ir"
        )
    return block.owner.context


def shape_of(name: str, value: ir.Value, order: Order) -> Shape:
    """The logical shape of a tensor whose dimensions lie in memory in `order`."""
    kind = value.type
    if not isinstance(kind, ir.RankedTensorType) or kind.rank != len(order):
        raise InvalidPoolingError(
            f"{name} has type {kind}, but must be a tensor of rank {len(order)}"
        )
    sizes = [
        symbol(Dimension(value, position)) if kind.is_dynamic_dim(position) else size
        for position, size in enumerate(kind.shape)
    ]
    return tuple(logical(sizes, order))


def element_of(pool: Pool, x: ir.Value) -> Element:
    accepted = [e for e in Element if pool.kind == "max" or e.is_float or e is Element.I64]
    if pool.unsigned:
        accepted = [Element.U8] if pool.kind == "max" else []
    for element in accepted:
        if type_of(element) == x.type.element_type:
            return element
    raise UnsupportedPoolingError(
        f"the element type is {x.type.element_type}, but must be a float, a signless i64 or, "
        "for max, any signless integer; only an i8 may be unsigned"
    )


def check_like(
    name: str, value: ir.Value, x: ir.Value, shape: Shape, order: Order, rules: Rules
) -> None:
    """Require `value` to have this shape, and the element type of `x`."""
    rules.same_shape(name, shape_of(name, value, order), shape)
    found, wanted = value.type.element_type, x.type.element_type
    rules.require(found == wanted, f"{name} has element type {found}, but must have {wanted}")
