"""Crossing between Torch-dialect values and builtin ones."""

from typing import Any, TypeAlias, TypeVar

from torch_mlir import ir
from torch_mlir.dialects import tensor, torch

from ..emitters.arithmetic import convert, type_of
from ..emitters.checks import check_rules
from ..emitters.indexing import as_size, index
from ..emitters.linalg.generic import laid_out
from ..emitters.linalg.tensors import (
    Order,
    Tensor,
    cast,
    channels_last,
    logical,
    physical,
    tensor_type,
)
from ..ops.elements import Element
from ..ops.sizes import Shape, Size, substitute, symbol, symbols_in
from .groups import Group, OrderedTensor, Scaling, in_order
from .mlir.diagnostics import location_text
from .mlir.torch_builder import converted
from .mlir.torch_dialect import from_builtin_tensor, to_builtin_tensor, to_i64, value_tensor_type
from .mlir.torch_values import (
    ELEMENTS,
    QUANTIZED,
    Dimension,
    Integer,
    Item,
    declared,
    name_of,
    stored_element,
)

T = TypeVar("T")
# For a Torch tensor, a builtin one with the same elements, and the order of its dimensions there.
Twins: TypeAlias = dict[ir.Value, tuple[ir.Value, Order]]
_SPELLINGS = {element: spelling for spelling, element in ELEMENTS.items()}


class Bridge:
    """The builtin side of one group's operands. It emits each tensor and each size once."""

    def __init__(self, group: Group[Any], twins: Twins | None = None) -> None:
        self._group, self._twins = group, twins or {}
        self._tensors: dict[ir.Value, ir.Value] = {}
        self._sizes: dict[Dimension | Integer | Item, Size] = {}

    def emit_sizes(self, tree: T) -> T:
        """Emit the run-time sizes that `tree` mentions, and return it in terms of those."""
        for handle in symbols_in(tree):
            if handle not in self._sizes:
                self._sizes[handle] = self._emit_size(handle)
        return substitute(tree, self._sizes)

    def checked(self, tree: T) -> T:
        """In terms of emitted sizes, once the compiled code has checked the group's rules."""
        tree, rules = self.emit_sizes((tree, tuple(self._group.rules.deferred)))
        check_rules(rules, message_start(self._group.op))
        return tree

    def operand(self, ordered: OrderedTensor, shape: Shape | None) -> Tensor:
        """The operand as a tensor of this logical shape, or else of its own."""
        if shape is None:
            shape = self.emit_sizes(tuple(logical(_shape(ordered.value), ordered.order)))
        elif ordered.is_reshaped:
            rows = laid_out(self.operand(ordered, None), channels_last(len(ordered.order)))
            return rows.reshaped(shape, channels_last(len(shape)))
        value = ordered.value
        if ordered.scaling:
            real = value_tensor_type(_shape(value), "f32")
            value = _onnx_rescale("DequantizeLinear", value, ordered, real)
        return Tensor(self._twin(value)[0], shape, self.order_of(ordered)).typed()

    def order_of(self, ordered: OrderedTensor) -> Order:
        """The order in which `operand` will have the logical dimensions."""
        twin = None if ordered.scaling else self._twins.get(ordered.value)
        return tuple(physical(ordered.order, twin[1])) if twin else ordered.order

    def _twin(self, value: ir.Value) -> tuple[ir.Value, Order]:
        return self._twins.get(value) or (self._builtin(value), in_order(value).order)

    def _emit_size(self, handle: Dimension | Integer | Item) -> Size:
        match handle:
            case Dimension():
                read = self._group.past_neighbours(handle)
                builtin, order = self._twin(read.tensor)
                return symbol(tensor.dim(builtin, index(order.index(read.position))))
            case Item(value, position):
                place = [index(position) for _ in _shape(value)]
                item = tensor.extract(self._builtin(value), place)
                return as_size(convert(item, _element(value), Element.I64))
            case Integer(value):
                return as_size(to_i64(value))

    def _builtin(self, value: ir.Value) -> ir.Value:
        if declared(value)[1] == "i1":
            # A kernel reads a mask as bytes.
            return self._builtin(converted(value, "si8"))
        if value not in self._tensors:
            builtin = tensor_type(_shape(value), type_of(_element(value)))
            self._tensors[value] = to_builtin_tensor(value, builtin)
        return self._tensors[value]


def message_start(op: ir.Operation) -> str:
    """What a run-time message about an op starts with.

    It has no dialect, so that a search of the IR for the op finds nothing, and no folder, so that
    the IR does not depend on where its source lay.
    """
    return f"'{name_of(op).rpartition('.')[2]}' at {location_text(op.location, folder=False)}: "


def to_torch(result: ir.Value, element: Element, ordered: OrderedTensor) -> ir.Value:
    """`result` as a value that can take the place of the Torch tensor's."""
    wanted = ordered.value.type
    if declared(ordered.value)[0] is None:
        shape = [None if size < 0 else size for size in result.type.shape]
        precise = value_tensor_type(shape, _SPELLINGS[element])
    else:
        result = cast(result, tensor_type(_shape(ordered.value), type_of(element)))
        precise = value_tensor_type(_shape(ordered.value), _SPELLINGS[element])
    is_quantized = declared(ordered.value)[1] in QUANTIZED
    if is_quantized and ordered.scaling is None:
        return from_builtin_tensor(result, wanted)
    value = from_builtin_tensor(result, precise)
    if ordered.scaling is None:
        return value if precise == wanted else torch.TensorStaticInfoCastOp(wanted, value).result
    if is_quantized:
        return _make_quantized(value, ordered.scaling, wanted)
    return _onnx_rescale("QuantizeLinear", value, ordered, wanted)


def _shape(value: ir.Value) -> Shape:
    sizes = enumerate(declared(value)[0] or ())
    return tuple(symbol(Dimension(value, n)) if size is None else size for n, size in sizes)


def _element(value: ir.Value) -> Element:
    element = stored_element(value)
    assert element is not None
    return element


def _make_quantized(stored: ir.Value, scaling: Scaling, kind: ir.Type) -> ir.Value:
    """torch-mlir's lowering of a dequantize looks for the scaling on this op."""
    scale, zero_point = scaling.scale, scaling.zero_point
    if isinstance(scale, float):
        scale = torch.ConstantFloatOp(scale).result
    if isinstance(zero_point, int):
        zero_point = torch.ConstantIntOp(zero_point).result
    return torch.Aten_MakePerTensorQuantizedTensorOp(kind, stored, scale, zero_point).result


def _onnx_rescale(name: str, value: ir.Value, ordered: OrderedTensor, kind: ir.Type) -> ir.Value:
    """An ONNX op between floats and the Torch tensor's integers, for torch-mlir to lower."""
    assert ordered.scaling is not None
    zero_point = ordered.scaling.zero_point
    if isinstance(zero_point, int):
        scalar = ir.RankedTensorType.get([], ir.Type.parse(_SPELLINGS[_element(ordered.value)]))
        number = ir.IntegerAttr.get(scalar.element_type, zero_point)
        literal = ir.DenseElementsAttr.get_splat(scalar, number)
        zero_point = torch.ValueTensorLiteralOp(literal).result
    operands = [value, ordered.scaling.scale, zero_point]
    return torch.OperatorOp([kind], f"onnx.{name}", operands, 0).result
