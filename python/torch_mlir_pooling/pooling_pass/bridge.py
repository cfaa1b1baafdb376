"""Crossing between Torch-dialect values and builtin ones."""

from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import tensor, torch

from ..description.elements import Element
from ..description.sizes import Size, symbol
from ..emitters.arithmetic import convert, type_of
from ..emitters.indexing import as_size, index
from ..emitters.linalg.tensors import Tensor, cast, logical, tensor_type
from ..frontends.call import TensorSpec
from .candidates import Candidate, Port
from .torch_values import ELEMENTS, Dimension, Integer, Item, declared, tensor_spec


def _create(name: str, result: ir.Type, operand: ir.Value) -> ir.Value:
    """For `torch_c`, which has no generated builders."""
    return ir.Operation.create(name, [result], [operand]).result


class Bridge(dict[Any, Size]):
    """The builtin side of one candidate. As a mapping, it emits the symbols that are asked for."""

    def __init__(self, candidate: Candidate) -> None:
        super().__init__()
        self._tensors: dict[ir.Value, ir.Value] = {}
        # A folded neighbour's result must not be kept alive for the sake of its shape.
        self._same_length: dict[Dimension, Dimension] = {}
        for given, folded in zip(candidate.given, candidate.operands, strict=True):
            for position, dimension in enumerate(given.order):
                moved = Dimension(folded.value, folded.order.index(dimension))
                self._same_length[Dimension(given.value, position)] = moved

    def __missing__(self, handle: Dimension | Integer | Item) -> Size:
        match self._same_length.get(handle, handle):  # type: ignore[arg-type]
            case Dimension(value, position):
                size = symbol(tensor.dim(self._builtin(value), index(position)))
            case Item(value, position):
                item = tensor.extract(self._builtin(value), [index(position)])
                size = as_size(convert(item, _spec(value)[1], Element.I64))
            case Integer(value):
                size = as_size(_create("torch_c.to_i64", type_of(Element.I64), value))
        self[handle] = size
        return size

    def _builtin(self, value: ir.Value) -> ir.Value:
        if value not in self._tensors:
            shape, element = _spec(value)
            builtin = tensor_type(shape, type_of(element))
            self._tensors[value] = _create("torch_c.to_builtin_tensor", builtin, value)
        return self._tensors[value]

    def operand(self, port: Port, shape: tuple[Size, ...] | None) -> Tensor:
        """The port as a tensor of this logical shape, or else of its own."""
        if shape is None:
            own = enumerate(_spec(port.value)[0])
            sizes = [s if isinstance(s, int) else self[Dimension(port.value, n)] for n, s in own]
            shape = tuple(logical(sizes, port.order))
        return Tensor(self._builtin(port.value), shape, port.order).typed()


def _spec(value: ir.Value) -> tuple[tuple[Size, ...], Element]:
    spec = tensor_spec(value)
    assert isinstance(spec, TensorSpec) and isinstance(spec.element, Element)
    return spec.shape, spec.element


def to_torch(result: ir.Value, element: Element, replaced: ir.Value) -> ir.Value:
    """`result` as a value of the type of `replaced`."""
    if None not in declared(replaced):
        exact = cast(result, tensor_type(_spec(replaced)[0], type_of(element)))
        return _create("torch_c.from_builtin_tensor", replaced.type, exact)
    sizes = ",".join("?" if size < 0 else str(size) for size in result.type.shape)
    spelling = next(name for name, known in ELEMENTS.items() if known is element)
    precise = ir.Type.parse(f"!torch.vtensor<[{sizes}],{spelling}>")
    value = _create("torch_c.from_builtin_tensor", precise, result)
    return torch.TensorStaticInfoCastOp(replaced.type, value).result
