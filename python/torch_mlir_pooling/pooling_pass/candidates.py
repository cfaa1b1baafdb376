"""A pooling op in the IR, described by its frontend."""

from dataclasses import dataclass, replace
from typing import Any

from torch_mlir import ir

from ..description.pooling import Pooling, Scatter
from ..description.rules import Rules
from ..description.sizes import symbol
from ..emitters.linalg.tensors import Order, logical, physical
from ..errors import InvalidPoolingError
from ..frontends import aten, onnx
from ..frontends.call import TensorSpec
from . import torch_values
from .torch_values import Item, declared, is_read, name_of, producer

_ATEN = "torch.aten."
_ONNX = "onnx."


@dataclass(frozen=True)
class Port:
    """A Torch tensor that the pooling reads or replaces, and how its dimensions are ordered."""

    value: ir.Value
    order: Order


@dataclass(frozen=True)
class Candidate:
    """An accepted op, with the neighbours that are folded into it.

    `given` are the op's own operands; `operands` and `results` lie beyond the folded neighbours.
    """

    op: ir.Operation
    pooling: Pooling
    rules: Rules
    given: tuple[Port, ...]
    operands: tuple[Port, ...]
    results: tuple[Port, ...]
    before: tuple[ir.Operation, ...] = ()
    after: tuple[ir.Operation, ...] = ()


def is_pooling(op: ir.Operation) -> bool:
    name = name_of(op)
    if name.startswith(_ONNX):
        return name.removeprefix(_ONNX) in onnx.OPS
    return name.startswith(_ATEN) and name.removeprefix(_ATEN) in aten.OPS


def recognise(op: ir.Operation) -> Candidate:
    """Describe a pooling op, or raise the reason why it is invalid or unsupported."""
    candidate = _onnx(op) if name_of(op).startswith(_ONNX) else _aten(op)
    for number, port in enumerate(candidate.results):
        _check_result_type(candidate, number, port)
    return candidate


def _wants_indices(op: ir.Operation) -> bool:
    return len(op.results) == 2 and is_read(op.results[1])


def _in_order(value: ir.Value) -> Port:
    return Port(value, tuple(range(len(declared(value)[0] or ()))))


def _result_ports(op: ir.Operation, pooling: Pooling, order: Order) -> tuple[Port, ...]:
    return tuple(Port(result, order) for result in list(op.results)[: len(pooling.result_elements)])


def _expect_results(op: ir.Operation, *counts: int) -> None:
    if len(op.results) not in counts:
        raise InvalidPoolingError(f"it has {len(op.results)} results, but must have {counts[-1]}")


def _aten(op: ir.Operation) -> Candidate:
    name = name_of(op).removeprefix(_ATEN)
    _expect_results(op, aten.OPS[name][0].results)
    match = aten.describe(
        name,
        [torch_values.argument(operand) for operand in op.operands],
        indices=_wants_indices(op),
        from_onnx=onnx_opset(op) is not None,
    )
    pooling = match.pooling
    operands = tuple(_in_order(op.operands[position]) for position in match.operands)
    if pooling.operation == Scatter() and _made_by_same_windows(operands[1].value, pooling):
        pooling = replace(pooling, operation=Scatter(within_windows=True))
    if "grad_output" in aten.OPS[name][0].parameters:
        # A gradient takes only the shape of its second operand, but that keeps a permute alive.
        operands += (_in_order(op.operands[1]),)
    results = _result_ports(op, pooling, tuple(range(len(pooling.result_shape))))
    if len(op.results) > len(results):
        _check_shape(op, match.rules, "result 1", op.results[1], list(pooling.result_shape))
    return Candidate(op, pooling, match.rules, operands, operands, results)


def _made_by_same_windows(indices: ir.Value, backward: Pooling) -> bool:
    """Whether a forward op with the same windows, none of them empty, produced these indices."""
    op = producer(indices)
    while op is not None and op.name in ("torch.aten.detach", "torch.aten.alias"):
        op = producer(op.operands[0])
    if (
        op is None
        or len(op.results) != 2
        or not name_of(op).startswith(_ATEN)
        or not is_pooling(op)
    ):
        return False
    if backward.is_fractional or any(axis.may_be_empty for axis in backward.axes):
        return False
    try:
        return _aten(op).pooling.axes == backward.axes
    except (ValueError, NotImplementedError):
        return False


def onnx_opset(op: ir.Operation) -> int | None:
    """The opset of the ONNX model that `op` came from, if it came from one."""
    while op is not None:
        if "torch.onnx_meta.opset_version" in op.attributes:
            return int(op.attributes["torch.onnx_meta.opset_version"].value)
        op = op.parent
    return None


def onnx_attributes(op: ir.Operation) -> dict[str, Any]:
    def plain(attribute: ir.Attribute) -> Any:
        if isinstance(attribute, ir.ArrayAttr):
            return [plain(entry) for entry in attribute]
        return getattr(attribute, "value", str(attribute))

    prefix = "torch.onnx."
    named = (op.attributes[position] for position in range(len(op.attributes)))
    return {a.name.removeprefix(prefix): plain(a.attr) for a in named if a.name.startswith(prefix)}


def _onnx(op: ir.Operation) -> Candidate:
    name, attributes = name_of(op).removeprefix(_ONNX), onnx_attributes(op)
    _expect_results(op, *((2, 1) if name == "MaxPool" else (1,)))
    inputs = [
        None if str(operand.type) == "!torch.none" else torch_values.tensor_spec(operand)
        for operand in op.operands
    ]
    order: Order = ()
    if inputs and isinstance(source := inputs[0], TensorSpec):
        order = tuple(range(len(source.shape)))
        if attributes.get("channels_last") and len(order) > 2:
            order = (0, *order[2:], 1)
        inputs[0] = replace(source, shape=tuple(logical(source.shape, order)))
    contents = {
        position: known
        for position, operand in enumerate(op.operands)
        if position > 0 and (known := torch_values.contents(operand)) is not None
    }
    if name == "MaxUnpool" and len(inputs) > 2 and 2 not in contents:
        match declared(op.operands[2])[0]:
            case [int(count)]:
                contents[2] = [symbol(Item(op.operands[2], n)) for n in range(min(count, 64))]
    match = onnx.describe(onnx.Node(name, inputs, attributes, contents, _wants_indices(op)))
    operands = tuple(Port(op.operands[position], order) for position in match.operands)
    results = _result_ports(op, match.pooling, order)
    return Candidate(op, match.pooling, match.rules, operands, operands, results)


def _check_result_type(candidate: Candidate, number: int, port: Port) -> None:
    pooling, name = candidate.pooling, f"result {number}"
    candidate.rules.require(
        str(port.value.type).startswith("!torch.vtensor"),
        f"{name} has type {port.value.type}, but must be a value tensor like its input",
    )
    element, expected = declared(port.value)[1], pooling.result_elements[number]
    candidate.rules.require(
        element in (None, expected),
        f"{name} has element type {element}, but the arguments call for {expected}",
    )
    shape = physical(pooling.result_shape, port.order)
    _check_shape(candidate.op, candidate.rules, name, port.value, shape)


def _check_shape(
    op: ir.Operation, rules: Rules, name: str, value: ir.Value, shape: list[Any]
) -> None:
    found = declared(value)[0]
    if found is None:
        return
    stated: list[Any] = [
        shape[n] if size is None and n < len(shape) else size for n, size in enumerate(found)
    ]
    try:
        rules.same_shape(name, stated, shape)
    except InvalidPoolingError as error:
        pairs = zip(stated, shape, strict=False)
        one_longer = all(size in (expected, expected + 1) for size, expected in pairs)
        ceil = onnx_attributes(op).get("ceil_mode") or name_of(op).startswith(_ATEN)
        is_onnx = name_of(op).startswith(_ONNX) or onnx_opset(op) is not None
        if not (is_onnx and ceil and one_longer and len(stated) == len(shape)):
            raise
        raise InvalidPoolingError(
            f"{error}. Below opset 22, ONNX shape inference keeps a last ceil_mode window that "
            "starts past the input, which ONNX Runtime drops. Import the model with "
            "torch_mlir_pooling.onnx.import_and_lower, which mends the types"
        ) from None
