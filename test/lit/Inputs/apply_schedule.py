"""Applies the named schedule of schedules.mlir to the module on standard input, and prints it.

torch-mlir-opt is built without the transform dialect, but the same wheel's bindings have it.
"""

import sys
from pathlib import Path

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

library = Path(__file__).with_name("schedules.mlir")
passes = (
    f"transform-preload-library{{transform-library-paths={library}}},"
    f"transform-interpreter{{entry-point={sys.argv[1]}}},canonicalize"
)
with ir.Context():
    module = ir.Module.parse(sys.stdin.read())
    PassManager.parse(f"builtin.module({passes})").run(module.operation)
    module.operation.print(use_local_scope=True)
