"""The pass `decompose-conv3d`."""

import sys
from collections.abc import Callable

from torch_mlir import ir
from torch_mlir.dialects import cf, tensor

from ...emitters.arithmetic import type_of
from ...emitters.indexing import index, truth
from ...emitters.linalg.tensors import Tensor, tensor_type
from ...errors import InputError, PoolingError
from ...ops.frontends.call import TensorSpec
from ...ops.sizes import substitute, symbol, symbols_in
from ..mlir.context import load_dialects
from ..mlir.diagnostics import Diagnostic, location_text
from ..mlir.mutations import Writes
from ..mlir.torch_dialect import to_builtin_tensor
from ..mlir.torch_values import name_of, tensor_spec
from ..mlir.traversal import find_ops
from ..onnx_loops import convert_loops_round
from ..pooling.bridge import to_torch
from ..pooling.candidates import OrderedTensor
from .convolution import Convolution, describe, is_conv3d
from .forms import emit_convolution

NAME = "decompose-conv3d"


def _print(remark: Diagnostic) -> None:
    print(remark, file=sys.stderr)


def decompose_conv3d(
    module: ir.Module | ir.Operation, *, on_remark: Callable[[Diagnostic], None] = _print
) -> int:
    """Rewrite the 3-D convolutions of a Torch-dialect module in place, and return their number.

    One that the pass does not take stays as it is, with a remark.
    """
    if not isinstance(module, ir.Module | ir.Operation | ir.OpView):
        raise InputError(f"module is a {type(module).__name__}, but must be a torch_mlir.ir.Module")
    root, count = module.operation, 0
    load_dialects(root.context)
    convert_loops_round(find_ops(root, is_conv3d))
    unreadable = Writes(root).list_readers
    for op in find_ops(root, is_conv3d):
        try:
            if op in unreadable:
                raise PoolingError("it takes a list that another op changes")
            convolution = describe(op)
        except PoolingError as reason:
            message = f"'{name_of(op)}' op is not decomposed: {reason}"
            on_remark(Diagnostic("remark", location_text(op.location), message))
            continue
        with root.context, op.location, ir.InsertionPoint(op):
            op.result.replace_all_uses_with(_replacement(op, convolution))
        op.erase()
        count += 1
    return count


def _replacement(op: ir.Operation, convolution: Convolution) -> ir.Value:
    values = list(op.operands)[: len(convolution.operand_shapes)]
    builtin = {value: _to_builtin(value, convolution) for value in values}
    lengths = {
        handle: symbol(tensor.dim(builtin[handle.tensor], index(handle.position)))
        for handle in symbols_in(convolution)
    }
    convolution = substitute(convolution, lengths)
    for rule in convolution.rules:
        cf.assert_(truth(rule.holds), f"a 3-D convolution is invalid: {rule.message}")
    operands = [
        Tensor(builtin[value], shape, tuple(range(len(shape)))).typed()
        for value, shape in zip(values, convolution.operand_shapes, strict=True)
    ]
    result = emit_convolution(convolution, *operands)
    return to_torch(result.value, convolution.element, OrderedTensor(op.result, result.order))


def _to_builtin(value: ir.Value, convolution: Convolution) -> ir.Value:
    spec = tensor_spec(value)
    assert isinstance(spec, TensorSpec)
    return to_builtin_tensor(value, tensor_type(spec.shape, type_of(convolution.element)))
