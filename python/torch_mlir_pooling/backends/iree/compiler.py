"""Compiling a linalg-on-tensors module with stock IREE."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from torch_mlir import ir

from ...errors import CompilationError
from ...extras import require
from ...passes.mlir.blame import located_errors
from ...passes.mlir.traversal import find_ops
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
    # Debug information would put this machine's paths into a file that is shipped.
    "--iree-llvmcpu-debug-symbols=false",
    "--iree-vm-bytecode-module-strip-source-map",
    # IREE fails on a small bf16 weight that it copies into a dispatch.
    "--iree-flow-inline-constants-max-byte-length=0",
    # An op fused with several of its readers can have its results mixed up, with no error.
    "--iree-dispatch-creation-fuse-multi-use=false",
    # torch-mlir's own lowering of a fill would set this warning off.
    "--iree-global-opt-enable-warn-on-uninitialized-values=false",
)
# On a CPU, these make IREE's own code for a convolution about six times faster.
AS_TILED_MATMULS = (
    "--iree-global-opt-use-im2col-for-convs",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-enable-ukernels=all",
)
# O3 can rewrite a program into one that IREE then refuses. For each such error, what avoids it.
_RETREATS = {
    "write affecting operations on global resources|stack allocation": (
        "--iree-dispatch-creation-enable-aggressive-fusion=false"
    ),
    "failed to legalize operation 'tensor.cast'": "--iree-global-optimization-opt-level=O0",
}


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
    return Program(_run_compiler(module, machine), machine.platform, entry, elements)


def _run_compiler(module: ir.Module, machine: Machine) -> bytes:
    # IREE's MLIR is another build, and cannot parse every custom form that this one prints.
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True, binary=True)
    try:
        if machine.device == "cpu" and find_ops(module.operation, _is_named_convolution):
            # IREE cannot tile every convolution, and then compiles it the plain way.
            with contextlib.suppress(iree.compiler.CompilerToolError):
                return _compile_text(text, [*FLAGS, *machine.flags, *AS_TILED_MATMULS])
        return _compile_text(text, [*FLAGS, *machine.flags])
    except iree.compiler.CompilerToolError as error:
        outcome = "crashed" if re.search(r"Error code: -\d|Stack dump", str(error)) else "failed"
        complaints = located_errors(str(error), module) or str(error).splitlines()[:12]
        raise CompilationError("\n".join([f"IREE's compiler {outcome}:", *complaints])) from None


def _is_named_convolution(op: ir.Operation) -> bool:
    return bool(op.name.startswith("linalg.conv_"))


def _compile_text(text: bytes, flags: Sequence[str]) -> bytes:
    try:
        return bytes(iree.compiler.compile_str(text, extra_args=flags))
    except iree.compiler.CompilerToolError as error:
        known = (flag for sign, flag in _RETREATS.items() if re.search(sign, str(error)))
        if not (retreats := [flag for flag in known if flag not in flags]):
            raise
    return _compile_text(text, [*flags, *retreats])
