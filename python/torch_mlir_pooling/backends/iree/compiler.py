"""Compiling a linalg-on-tensors module with stock IREE."""

import re
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from torch_mlir import ir

from ...errors import CompilationError
from ...extras import require
from ...passes.mlir.blame import located_errors
from ...passes.mlir.child_process import Failure, run_compiler, scratch_file, write_bytecode
from ...passes.mlir.traversal import find_ops
from ..arrays import entry_function
from ..termination import unwinding_on_termination
from .entry import prepare_entry, unaligned_operands
from .machine import Machine
from .runtime import Program
from .sites import LISTING_FLAGS, Site, listed_sites

require("iree.compiler", 'the "iree" backend')

import os
import tempfile
from pathlib import Path

from iree.compiler.tools.binaries import find_tool

from . import working_memory
from .element_types import refuse_missing_types
from .session import Code, read_code

# Each flag, with the fault that it avoids.
AVOIDING_FAULTS = {
    "--iree-flow-inline-constants-max-byte-length=0": "IREE cannot inline a small bf16 weight.",
    "--iree-dispatch-creation-fuse-multi-use=false": "An op's fused readers get mixed up.",
}
FLAGS = (
    "--iree-opt-level=O3",
    "--iree-opt-strip-assertions=false",
    "--iree-input-demote-f64-to-f32=false",
    # Debug information would put this machine's paths into a file that is shipped.
    "--iree-llvmcpu-debug-symbols=false",
    "--iree-vm-bytecode-module-strip-source-map",
    # O3 would transpose each operand of a concatenation, which is slow to compile and to run.
    "--iree-opt-outer-dim-concat=false",
    *AVOIDING_FAULTS,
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
# IREE's MLIR is another build, which may store an op's properties in another way. This version of
# the bytecode has them as plain attributes, and the weights as they lie in memory.
_BYTECODE_VERSION = 4
# Processor time, on all threads, and many times what any model is known to take.
_SECONDS, _SECONDS_PER_OP, _SECONDS_PER_MIB = 300, 0.2, 1


def compile_module(
    module: ir.Module, machine: Machine | None = None, state: Sequence[NDArray[Any]] = ()
) -> Program:
    """Compile `module`, which is changed. This needs no device.

    `state` has the first values of the entry's last operands, which its last results replace.
    """
    machine = machine or Machine()
    refuse_missing_types(module, machine)
    kinds = entry_function(module).type.inputs
    elements = [str(k.element_type) if isinstance(k, ir.ShapedType) else None for k in kinds]
    unaligned, entry = unaligned_operands(module), prepare_entry(module, state)
    code, sites = _compile_with_room(module, machine, entry)
    return Program(code, machine.platform, entry, elements, sites=sites, unaligned=unaligned)


def _compile_with_room(module: ir.Module, machine: Machine, entry: str) -> tuple[Code, list[Site]]:
    """A guess at the working memory is usually enough. If not, the compiler has told the size."""
    room = working_memory.guessed_bytes(module) if machine.device == "cpu" else 0
    while True:
        with working_memory.with_room(module, room):
            code, sites, needed = _run_compiler(module, machine, entry)
        if not room or (needed is not None and needed <= room):
            return code, sites
        room = needed or 0


def _run_compiler(
    module: ir.Module, machine: Machine, entry: str
) -> tuple[Code, list[Site], int | None]:
    """The module's code, its dispatches, and the working memory that it needs if it has any."""
    names = [op.name for op in find_ops(module.operation, lambda op: True)]
    attempts = [[*FLAGS, *machine.flags]]
    if machine.device == "cpu" and any(name.startswith("linalg.conv_") for name in names):
        # IREE cannot tile every convolution, and then compiles it the plain way.
        attempts.insert(0, [*attempts[0], *AS_TILED_MATMULS])
    with unwinding_on_termination(), scratch_file(has_weights=True) as source:
        write_bytecode(module.operation, source, _BYTECODE_VERSION)
        mebibytes = source.tell() >> 20
        seconds = int(_SECONDS + _SECONDS_PER_OP * len(names) + _SECONDS_PER_MIB * mebibytes)
        while attempts:
            flags = attempts.pop(0)
            with scratch_file(has_weights=True) as result, tempfile.TemporaryDirectory() as folder:
                tool, all_flags = find_tool("iree-compile"), [*flags, *LISTING_FLAGS]
                if not (failure := run_compiler(tool, all_flags, source, result, seconds, folder)):
                    needed = working_memory.needed_bytes(f"/dev/fd/{result.fileno()}")
                    size = result.seek(0, os.SEEK_END)
                    result.seek(0)
                    code = read_code(result, size)
                    return code, listed_sites(Path(folder), entry), needed
            known = (flag for sign, flag in _RETREATS.items() if re.search(sign, failure.log))
            if retreats := [flag for flag in known if flag not in flags]:
                attempts.insert(0, [*flags, *retreats])
    assert failure is not None
    raise CompilationError(f"IREE's compiler {_explain(failure, module, seconds)}")


def _explain(failure: Failure, module: ir.Module, seconds: int) -> str:
    if failure.is_hang:
        return (
            f"crashed: it was stopped after {seconds} s of processor time, as if in an endless loop"
        )
    outcome = "crashed" if failure.status < 0 or "Stack dump" in failure.log else "failed"
    complaints = located_errors(failure.log, module) or failure.log.splitlines()[:12]
    return "\n".join([f"{outcome}:", *(line[:600] for line in complaints)])
