"""Which ops are pooling, and whether the pass can take one."""

from typing import Any

from torch_mlir import ir

from ...emitters.linalg.tensors import physical
from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ...ops.frontends import aten, onnx
from ...ops.rules import Rules
from ..groups import Group, OrderedTensor
from ..mlir.mutations import Writes
from ..mlir.torch_dialect import is_value_tensor
from ..mlir.torch_values import declared, is_read, name_of, stored_element
from . import aten_operators, onnx_operators
from .onnx_operators import onnx_attributes, onnx_opset
from .region_operators import REGION_OPS, read_regions

_DIALECTS = ("torch.", "onnx.", "tosa.", "linalg.")
_OTHER_NAMES = {*REGION_OPS, "stablehlo.reduce_window", "stablehlo.select_and_scatter"}


def is_pooling(op: ir.Operation) -> bool:
    """Whether an op pools, even if it is of a kind that the pass leaves as it is."""
    name = name_of(op)
    return name in _OTHER_NAMES or (name.startswith(_DIALECTS) and "pool" in name.lower())


def recognise(op: ir.Operation, writes: Writes) -> Group[Any]:
    """Describe a pooling op, or raise the reason why it is invalid or unsupported."""
    if writes.changes_a_list_of(op):
        raise UnsupportedPoolingError("it takes a list that another op changes")
    name, indices = name_of(op), len(op.results) == 2 and is_read(op.results[1])
    group: Group[Any]
    if name in REGION_OPS:
        _expect_results(op, REGION_OPS[name])
        group = read_regions(op, indices)
    elif name.removeprefix(onnx_operators.PREFIX) in onnx.OPS:
        _expect_results(op, *((2, 1) if name == "onnx.MaxPool" else (1,)))
        group = onnx_operators.read_onnx(op, indices)
    elif entry := aten.OPS.get(name.removeprefix(aten_operators.PREFIX)):
        _expect_results(op, entry[0].results)
        group = aten_operators.read_aten(op, indices)
        if len(op.results) > len(group.results):
            shape = list(group.description.result_shape)
            _check_shape(op, group.rules, "result 1", op.results[1], shape)
    else:
        raise UnsupportedPoolingError("it is not one of the ATen or ONNX ops that the pass takes")
    for number, ordered in enumerate(group.results):
        _check_result_type(group, number, ordered)
    return group


def _expect_results(op: ir.Operation, *counts: int) -> None:
    if len(op.results) not in counts:
        raise InvalidPoolingError(f"it has {len(op.results)} results, but must have {counts[-1]}")


def _check_result_type(group: Group[Any], number: int, ordered: OrderedTensor) -> None:
    pooling, name = group.description, f"result {number}"
    if str(ordered.value.type).startswith("!torch.tensor"):
        raise UnsupportedPoolingError(
            f"{name} has type {ordered.value.type}, which can be written to"
        )
    group.rules.require(
        is_value_tensor(ordered.value.type),
        f"{name} has type {ordered.value.type}, but must be a value tensor like its input",
    )
    element, source = declared(ordered.value)[1], group.operands[0]
    expected = stored_element(source.value) if source.scaling else pooling.result_elements[number]
    group.rules.require(
        element is None or stored_element(ordered.value) is expected,
        f"{name} has element type {element}, but the arguments call for {expected}",
    )
    shape = physical(pooling.result_shape, ordered.order)
    _check_shape(group.op, group.rules, name, ordered.value, shape)


def _check_shape(
    op: ir.Operation, rules: Rules, name: str, value: ir.Value, shape: list[Any]
) -> None:
    found = declared(value)[0]
    if found is None:
        return
    stated = [
        shape[n] if s is None and n < len(shape) else s for n, s in enumerate(list[Any](found))
    ]
    try:
        rules.same_shape(name, stated, shape)
    except InvalidPoolingError as error:
        pairs = zip(stated, shape, strict=False)
        one_longer = all(size in (expected, expected + 1) for size, expected in pairs)
        ceil = onnx_attributes(op).get("ceil_mode") or name_of(op).startswith(aten_operators.PREFIX)
        is_onnx = name_of(op).startswith(onnx_operators.PREFIX) or onnx_opset(op) is not None
        if not (is_onnx and ceil and one_longer and len(stated) == len(shape)):
            raise
        raise InvalidPoolingError(
            f"{error}. Below opset 22, ONNX shape inference keeps a last ceil_mode window that "
            "starts past the input, which ONNX Runtime drops. Import the model with "
            "torch_mlir_pooling.onnx.import_and_lower, which mends the types"
        ) from None
