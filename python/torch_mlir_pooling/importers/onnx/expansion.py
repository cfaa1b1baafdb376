"""Putting other nodes in a node's place. Their tensors have Python's operators."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    TensorProto,
    TypeProto,
    helper,
    numpy_helper,
)

from .graphs import attributes_of, full_name, opset_of, refusal
from .light_model import LightModel

Operand: TypeAlias = "Tensor | NDArray[Any] | float | None"
# A rule returns the node's result, or None to leave the node as it is.
Rule: TypeAlias = Callable[["Expansion"], "Tensor | None"]

_AXES_AS_INPUT = 18


@dataclass(frozen=True)
class Scope:
    """What is known of the values that a graph can read, by their names."""

    opset: int
    types: ChainMap[str, TypeProto] = field(default_factory=ChainMap)
    constants: ChainMap[str, TensorProto] = field(default_factory=ChainMap)
    producers: ChainMap[str, NodeProto] = field(default_factory=ChainMap)

    def inside(self, graph: GraphProto) -> "Scope":
        producers = {name: node for node in graph.node for name in node.output}
        constants = {tensor.name: tensor for tensor in graph.initializer}
        for name, node in producers.items():
            if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
                constants[name] = node.attribute[0].t
        types = {info.name: info.type for info in (*graph.value_info, *graph.output, *graph.input)}
        for name, tensor in constants.items():
            types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        return Scope(
            self.opset,
            self.types.new_child(types),
            self.constants.new_child(constants),
            self.producers.new_child(producers),
        )


def expand(model: LightModel, rule: Rule) -> bool:
    """Offer each node to the rule. Says whether it took any."""

    def visit(graph: GraphProto, outer: Scope) -> bool:
        scope, has_changed = outer.inside(graph), False
        replaced: list[NodeProto] = []
        for node in graph.node:
            for body in (a.g for a in node.attribute if a.type == AttributeProto.GRAPH):
                has_changed |= visit(body, scope)
            new = Expansion(node, scope)
            result = rule(new) if node.output else None
            replaced += [node] if result is None else new.ending_in(result)
            has_changed |= result is not None
        if has_changed:
            graph.ClearField("node")
            graph.node.extend(replaced)
        return has_changed

    return visit(model.proto.graph, Scope(opset_of(model.proto), constants=ChainMap(model.weights)))


class Expansion:
    """The nodes that take the place of one."""

    def __init__(self, node: NodeProto, scope: Scope) -> None:
        self.node, self.scope, self.attributes = node, scope, attributes_of(node)
        self.nodes: list[NodeProto] = []

    @property
    def result(self) -> "Tensor":
        return Tensor(self, self.node.output[0])

    def optional(self, position: int) -> "Tensor | None":
        name = self.node.input[position] if position < len(self.node.input) else ""
        return Tensor(self, name) if name else None

    def input(self, position: int) -> "Tensor":
        if (tensor := self.optional(position)) is None:
            raise ValueError(f"the node '{self.node.name}' lacks its input {position}")
        return tensor

    def refuse(self, reason: str) -> NoReturn:
        raise refusal(self.node, reason)

    def add(self, op: str, *operands: Operand, **attributes: Any) -> "Tensor":
        """A Python number takes the type of the last operand that is a tensor."""
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]

        def name_of(operand: Operand) -> str:
            if isinstance(operand, int | float):
                operand = self.add("CastLike", np.array(operand), tensors[-1])
            elif isinstance(operand, np.ndarray):
                operand = self.constant(operand)
            return "" if operand is None else operand.name

        inputs = [name_of(operand) for operand in operands]
        while inputs and not inputs[-1]:
            inputs.pop()
        suffix = f"/{op}_{len(self.nodes)}"
        result, name = self.node.output[0] + suffix, self.node.name + suffix
        self.nodes.append(helper.make_node(op, inputs, [result], name, **attributes))
        return Tensor(self, result)

    def constant(self, value: Any) -> "Tensor":
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def respelled(self, *operands: Operand, **changes: Any) -> "Tensor":
        """The node itself with these operands. An attribute that is changed to None is dropped."""
        result = self.add(self.node.op_type, *operands, **{**self.attributes, **changes})
        self.nodes[-1].name = self.node.name
        return result

    def ending_in(self, result: "Tensor") -> list[NodeProto]:
        if result.name != self.result.name:
            if not (self.nodes and self.nodes[-1].output[0] == result.name):
                self.add("Identity", result)
            self.nodes[-1].output[0] = self.result.name
        return self.nodes


def _operator(op: str, is_reflected: bool = False) -> Callable[["Tensor", Operand], "Tensor"]:
    def apply(tensor: "Tensor", other: Operand) -> "Tensor":
        return tensor.new.add(op, *((other, tensor) if is_reflected else (tensor, other)))

    return apply


@dataclass(frozen=True)
class Tensor:
    """A value of the graph. Only one that was there before the expansion has a known type."""

    new: Expansion
    name: str

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __mod__, __and__, __or__ = _operator("Mod"), _operator("And"), _operator("Or")
    __lt__, __gt__ = _operator("Less"), _operator("Greater")
    __le__, __ge__ = _operator("LessOrEqual"), _operator("GreaterOrEqual")
    equals, at_least, at_most = _operator("Equal"), _operator("Max"), _operator("Min")

    @property
    def _type(self) -> TypeProto.Tensor:
        return self.new.scope.types.get(self.name, TypeProto()).tensor_type

    @property
    def element(self) -> int:
        """One of `TensorProto`'s data types."""
        return self._type.elem_type

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.element))

    @property
    def is_ranked(self) -> bool:
        return bool(self.element) and self._type.HasField("shape")

    @property
    def shape(self) -> list[int | str]:
        """Two dynamic sizes that have the same name are equal."""
        return [
            d.dim_value if d.HasField("dim_value") else d.dim_param or f"{self.name}:{axis}"
            for axis, d in enumerate(self._type.shape.dim)
        ]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def contents(self) -> NDArray[Any] | None:
        tensor = self.new.scope.constants.get(self.name)
        return None if tensor is None else numpy_helper.to_array(tensor)

    @property
    def producer(self) -> Expansion | None:
        node = self.new.scope.producers.get(self.name)
        return None if node is None else Expansion(node, self.new.scope)

    def axis(self, position: int) -> int:
        """An axis, counted from the front."""
        if not -self.rank <= position < self.rank:
            self.new.refuse(f"it names the axis {position} of a tensor of rank {self.rank}")
        return position % self.rank

    def size(self, axis: int) -> "Tensor":
        if isinstance(known := self.shape[axis], int):
            return self.new.constant(known)
        return self.then("Shape")[axis]

    def __getitem__(self, position: int) -> "Tensor":
        return self.take(np.array(position), 0)

    def take(self, places: Operand, axis: int) -> "Tensor":
        return self.then("Gather", places, axis=axis)

    def then(self, op: str, *operands: Operand, **attributes: Any) -> "Tensor":
        return self.new.add(op, self, *operands, **attributes)

    def cast(self, element: int = TensorProto.FLOAT) -> "Tensor":
        return self.then("Cast", to=element)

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
