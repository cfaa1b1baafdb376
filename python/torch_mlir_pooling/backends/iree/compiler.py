"""Compiling a linalg-on-tensors module with stock IREE."""

import re
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from torch_mlir import ir

from ...emitters.linalg.tensors import Tensor
from ...errors import CompilationError
from ...toolchain.extras import require
from ...toolchain.traversal import find_ops
from ..arrays import entry_function
from .entry import prepare_entry
from .machine import Machine
from .runtime import Program

require("iree.compiler", 'the "iree" backend')

import iree.compiler

FLAGS = (
    "--iree-opt-level=O3",
    "--iree-opt-strip-assertions=false",
    "--iree-input-demote-f64-to-f32=false",
)
# The name of a convolution spells the layouts of its input and its weights.
_CONVOLUTION = re.compile(r"linalg\.(?:depthwise_)?conv_\dd_([a-z]+)_([a-z]+)(?:_q)?")


def compile_module(
    module: ir.Module, machine: Machine | None = None, state: Sequence[NDArray[Any]] = ()
) -> Program:
    """Compile `module`, which is changed. This needs no device.

    `state` has the first values of the entry's last operands, which its last results replace.
    """
    machine = machine or Machine()
    elements = [
        str(kind.element_type) if isinstance(kind, ir.ShapedType) else None
        for kind in entry_function(module).type.inputs
    ]
    entry = prepare_entry(module, state)
    _crop_convolution_inputs(module)
    return Program(_run_compiler(module, machine), machine.platform, entry, elements)


def _run_compiler(module: ir.Module, machine: Machine) -> bytes:
    # IREE's MLIR is another build, and cannot parse every custom form that this one prints.
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True, binary=True)
    try:
        return bytes(iree.compiler.compile_str(text, extra_args=[*FLAGS, *machine.flags]))
    except iree.compiler.CompilerToolError as error:
        lines = str(error).splitlines()
        outcome = "crashed" if re.search(r"Error code: -\d|Stack dump", str(error)) else "failed"
        complaints = [line[:600] for line in lines if "error:" in line] or lines[:12]
        raise CompilationError(
            f"IREE's compiler {outcome}:\n" + "\n".join(complaints[:12])
        ) from None


def _crop_convolution_inputs(module: ir.Module) -> None:
    """IREE rejects a strided window with one output if input is left over, so cut that off."""
    for op in find_ops(module.operation, lambda op: bool(_CONVOLUTION.fullmatch(op.name))):
        source, weights = op.operands[0].type, op.operands[1].type
        if not (source.has_static_shape and weights.has_static_shape):
            continue
        layout, weight_layout = _CONVOLUTION.findall(op.name)[0]
        spatial = [letter for letter in layout if letter in "dhw"]
        read = list(source.shape)
        for letter, stride, dilation in zip(
            spatial, op.attributes["strides"], op.attributes["dilations"], strict=True
        ):
            span = (weights.shape[weight_layout.index(letter)] - 1) * dilation + 1
            if read[layout.index(letter)] < span + stride:
                read[layout.index(letter)] = span
        whole = Tensor(op.operands[0], tuple(source.shape), tuple(range(source.rank)))
        with module.context, op.location, ir.InsertionPoint(op):
            op.operands[0] = whole.sliced((0,) * source.rank, tuple(read)).value
