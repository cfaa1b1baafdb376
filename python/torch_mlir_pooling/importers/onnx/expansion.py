"""Writing a graph node by node, where a rule may put other nodes in a node's place.

Each node is offered to the rules as it is written, so every tensor has its type at once, and its
contents if they are constant. Tensors have Python's operators.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np
import onnx_ir
from numpy.typing import NDArray
from onnx import TensorProto

from .graphs import full_name, refusal
from .symbols import Size, Symbols, plain

Operand: TypeAlias = "Tensor | NDArray[Any] | float | None"
# A rule returns the node's result or results, or None to leave the node as it is.
Rule: TypeAlias = Callable[["Expansion"], "Tensor | Sequence[Tensor] | None"]
# One of `TensorProto`'s data types, and sizes, of which None is one that only run time knows.
Kind: TypeAlias = tuple[int, Sequence[Size]]

_AXES_AS_INPUT = 18


class Scope:
    """The graph that is being written."""

    def __init__(self, graph: onnx_ir.Graph, opset: int, rules: Sequence[Rule]) -> None:
        self.graph, self.opset, self.rules, self.symbols = graph, opset, rules, Symbols()

    def value(self, kind: Kind, name: str | None = None) -> onnx_ir.Value:
        value = onnx_ir.Value(name=name, type=onnx_ir.TensorType(onnx_ir.DataType(kind[0])))
        self.symbols.give(value, kind[1])
        return value

    def constant(self, tensor: onnx_ir.TensorProtocol, name: str | None = None) -> onnx_ir.Value:
        value = self.value((tensor.dtype, list(tensor.shape)), name)
        value.const_value = tensor
        return value

    @contextlib.contextmanager
    def inside(self, inputs: Sequence[onnx_ir.Value]) -> Iterator[onnx_ir.Graph]:
        """Write a body. It may never run, so what is learnt in it is forgotten."""
        outer, bounds = self.graph, dict(self.symbols.bounds)
        self.graph = onnx_ir.Graph(inputs, [], nodes=[], name="body")
        yield self.graph
        self.graph, self.symbols.bounds = outer, bounds


class Expansion:
    """A node that is about to be written, and the nodes that take its place.

    `origin` is the node of the user's model that it stems from, and `declared` has the results as
    that model types them.
    """

    def __init__(
        self,
        scope: Scope,
        node: onnx_ir.Node,
        attributes: dict[str, Any],
        origin: onnx_ir.Node | None = None,
        declared: Sequence[onnx_ir.Value] = (),
    ) -> None:
        self.scope, self.node, self.attributes = scope, node, attributes
        self.origin, self.declared = origin or node, declared
        self.inputs = [None if value is None else Tensor(self, value) for value in node.inputs]
        self.results = [Tensor(self, value) for value in node.outputs]
        self.nodes: list[onnx_ir.Node] = []
        # The rules that have respelled it, and so do not see it again. The last is now at work.
        self._rules: list[Rule] = []

    @property
    def result(self) -> "Tensor":
        return self.results[0]

    def optional(self, position: int) -> "Tensor | None":
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int) -> "Tensor":
        if (tensor := self.optional(position)) is None:
            raise ValueError(f"the node '{self.node.name}' lacks its input {position}")
        return tensor

    def refuse(self, reason: str) -> NoReturn:
        raise refusal(self.origin, reason)

    def written(self) -> list[onnx_ir.Value]:
        """Write the node, or what the first rule that takes it gives."""
        for rule in self.scope.rules:
            if rule not in self._rules:
                self._rules.append(rule)
                if (found := rule(self)) is not None:
                    found = [found] if isinstance(found, Tensor) else found
                    values = [self._in_place(*p) for p in zip(self.results, found, strict=False)]
                    self.node.resize_inputs(0)
                    return values
                self._rules.pop()
        return self._appended()

    def _appended(self) -> list[onnx_ir.Value]:
        # Only an op that nothing lowers still has the user's graphs in its attributes.
        given = {key: each for key, each in self.attributes.items() if not callable(each)}
        for attribute in onnx_ir.convenience.convert_attributes(given):
            self.node.attributes.add(attribute)
        self.node.meta["expansion"] = self
        self.scope.graph.append(self.node)
        return list(self.node.outputs)

    def _in_place(self, old: "Tensor", new: "Tensor") -> onnx_ir.Value:
        """The node's own formula for a size is simpler than what its replacement comes to."""
        symbols, source = self.scope.symbols, new.producer
        is_new = source and source.origin is self.origin and new.value not in self.node.inputs
        if is_new and old.is_ranked and new.is_ranked and old.rank == new.rank:
            sizes = new.sizes
            for axis, size in enumerate(old.sizes):
                is_own = symbols.origins.get(size) == (old.value, axis)
                sizes[axis] = sizes[axis] if is_own or isinstance(sizes[axis], int) else size
            symbols.give(new.value, sizes)
        return new.value

    def _draft(
        self, op: str, count: int, operands: Sequence[Operand], attributes: dict[str, Any]
    ) -> "Expansion":
        """A Python number takes the type of the last operand that is a tensor."""
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]

        def value_of(operand: Operand) -> onnx_ir.Value | None:
            if isinstance(operand, int | float):
                operand = np.array(operand).astype(tensors[-1].dtype)
            if isinstance(operand, np.ndarray):
                operand = self.constant(operand)
            return operand.value if operand else None

        inputs = list(map(value_of, operands))
        while inputs and inputs[-1] is None:
            inputs.pop()
        name = f"{self.origin.name}/{op}_{len(self.nodes)}"
        self.nodes.append(onnx_ir.Node("", op, inputs, num_outputs=count, name=name))
        given = {key: value for key, value in attributes.items() if value is not None}
        return Expansion(self.scope, self.nodes[-1], given, self.origin)

    def add(self, op: str, *operands: Operand, **attributes: Any) -> "Tensor":
        return self.add_many(op, 1, *operands, **attributes)[0]

    def add_many(
        self, op: str, count: int, *operands: Operand, **attributes: Any
    ) -> list["Tensor"]:
        return self.tensors(self._draft(op, count, operands, attributes).written())

    def respelled(self, *operands: Operand, **changes: Any) -> "Tensor":
        """The node itself with these operands. An attribute that is changed to None is dropped."""
        return self.respelled_many(*operands, **changes)[0]

    def respelled_many(self, *operands: Operand, **changes: Any) -> list["Tensor"]:
        new = self._draft(self.node.op_type, len(self.results), operands, self.attributes | changes)
        new.node.name, new.declared, new._rules = self.node.name, self.declared, [*self._rules]
        return self.tensors(new.written())

    def stated(
        self, op: str, kinds: Sequence[Kind], *operands: Operand, **attributes: Any
    ) -> list["Tensor"]:
        """A node with results of these kinds, under this one's name. No rule sees it."""
        new = self._draft(op, len(kinds), operands, attributes)
        for value, (element, sizes) in zip(new.node.outputs, kinds, strict=True):
            value.dtype = onnx_ir.DataType(element)
            self.scope.symbols.give(value, sizes)
        new.node.name = self.node.name
        return self.tensors(new._appended())

    def tensors(self, values: Sequence[onnx_ir.Value]) -> list["Tensor"]:
        return [Tensor(self, value) for value in values]

    def constant(self, value: Any) -> "Tensor":
        return Tensor(self, self.scope.constant(onnx_ir.Tensor(np.asarray(value))))

    def integers(self, sizes: Size | Sequence[Size]) -> "Tensor":
        """A scalar or a vector of int64 that holds these sizes. The host computes it."""
        entries = np.array(sizes, object)
        if all(isinstance(plain(entry), int) for entry in entries.flat):
            return self.constant(entries.astype(np.int64))
        measured: dict[onnx_ir.Value, int] = {}
        words = [word for e in entries.flat for word in self.scope.symbols.postfix(e, measured)]
        kind, operands = (TensorProto.INT64, entries.shape), self.tensors(list(measured))
        (result,) = self.stated("Sizes", [kind], *operands, postfix=" ".join(words))
        result.value.meta["entries"] = entries
        return result


def _operator(op: str, is_reflected: bool = False) -> Callable[["Tensor", Operand], "Tensor"]:
    def apply(tensor: "Tensor", other: Operand) -> "Tensor":
        return tensor.new.add(op, *((other, tensor) if is_reflected else (tensor, other)))

    return apply


@dataclass(frozen=True)
class Tensor:
    """A value of the graph."""

    new: Expansion
    value: onnx_ir.Value

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __mod__, __and__, __or__ = _operator("Mod"), _operator("And"), _operator("Or")
    __lt__, __gt__ = _operator("Less"), _operator("Greater")
    __le__, __ge__ = _operator("LessOrEqual"), _operator("GreaterOrEqual")
    equals, clamp_min, clamp_max = _operator("Equal"), _operator("Max"), _operator("Min")

    @property
    def name(self) -> str:
        return self.value.name or ""

    @property
    def element(self) -> int:
        """One of `TensorProto`'s data types."""
        return int(self.value.dtype or 0)

    @property
    def dtype(self) -> np.dtype[Any]:
        return onnx_ir.DataType(self.element).numpy()

    @property
    def is_ranked(self) -> bool:
        return isinstance(self.value.type, onnx_ir.TensorType) and self.value.shape is not None

    @property
    def shape(self) -> list[int | str]:
        """Two dynamic sizes that have the same name are equal."""
        return [size if isinstance(size, int) else str(size) for size in self.value.shape or ()]

    @property
    def sizes(self) -> list[Size]:
        return self.new.scope.symbols.of(self.value.shape or onnx_ir.Shape([]))

    @property
    def kind(self) -> Kind:
        return self.element, self.sizes

    @property
    def rank(self) -> int:
        return len(self.value.shape or ())

    @property
    def contents(self) -> NDArray[Any] | None:
        tensor = self.value.const_value
        return None if tensor is None else tensor.numpy()

    @property
    def producer(self) -> Expansion | None:
        node = self.value.producer()
        return node.meta.get("expansion") if node else None

    def axis(self, position: int) -> int:
        """An axis, counted from the front."""
        if not -self.rank <= position < self.rank:
            self.new.refuse(f"it names the axis {position} of a tensor of rank {self.rank}")
        return position % self.rank

    def size(self, axis: int) -> "Tensor":
        return self.new.integers(self.sizes[axis])

    def reshaped(self, *sizes: Size) -> "Tensor":
        return self.then("Reshape", self.new.integers(sizes), allowzero=1)

    def flipped(self, axis: int) -> "Tensor":
        return self.take(self.size(axis) - 1 - self.size(axis).positions(), axis)

    def required(self, holds: "Tensor", complaint: str) -> "Tensor":
        """This tensor, once run time has checked a scalar truth."""
        if (known := holds.contents) is not None:
            return self if known.all() else self.new.refuse(complaint)
        message, truth = (
            f"'onnx.{full_name(self.new.origin)}' op: {complaint}",
            holds.long(),
        )
        return self.new.stated("Require", [self.kind], self, truth, message=message)[0]

    def __getitem__(self, position: int) -> "Tensor":
        return self.take(np.array(position), 0)

    def take(self, places: Operand, axis: int) -> "Tensor":
        return self.then("Gather", places, axis=axis)

    def then(self, op: str, *operands: Operand, **attributes: Any) -> "Tensor":
        return self.new.add(op, self, *operands, **attributes)

    def cast(self, element: int = TensorProto.FLOAT) -> "Tensor":
        return self.then("Cast", to=element)

    def long(self) -> "Tensor":
        return self.cast(TensorProto.INT64)

    def floor(self) -> "Tensor":
        return self.then("Floor")

    def where(self, holds: "Tensor", otherwise: Operand) -> "Tensor":
        return holds.then("Where", self, otherwise)

    def along(self, axis: int, rank: int) -> "Tensor":
        """A vector, shaped to broadcast along this axis of a tensor of this rank."""
        return self.then("Unsqueeze", np.arange(1, rank - axis)) if axis < rank - 1 else self

    def reduce(self, op: str, axes: Sequence[int], keepdims: bool = True) -> "Tensor":
        if op == "ReduceSum" or self.new.scope.opset >= _AXES_AS_INPUT:
            return self.then(op, np.array(axes), keepdims=int(keepdims))
        return self.then(op, axes=list(axes), keepdims=int(keepdims))

    def positions(self) -> "Tensor":
        """The integers from 0 up to this scalar."""
        return self.new.add("Range", 0, self, 1)


def by_name(rules: Mapping[str, Rule]) -> Rule:
    """One rule for a table of them, whose keys are the ops' full names."""
    return lambda new: rules.get(full_name(new.node), lambda _: None)(new)
