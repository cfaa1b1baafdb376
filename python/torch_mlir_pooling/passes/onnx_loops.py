"""Making room for our code in the body of an ONNX `Loop` or `Scan`.

torch-mlir converts these ops by cloning their bodies, and refuses to clone any op that is not of
the Torch dialect. So a loop that holds a pooling is converted first, to `torch.prim.Loop`.
"""

import contextlib
from collections.abc import Iterable, Iterator

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from .mlir.torch_values import name_of
from .mlir.traversal import find_ops

_LOOPS = ("onnx.Loop", "onnx.Scan")
# The conversion knows a counted loop by the Identity that hands its condition on.
_CONVERTED = (*_LOOPS, "onnx.Identity")
_DISGUISE = "unconverted."


def convert_loops_round(ops: Iterable[ir.Operation]) -> bool:
    """Convert the loops of each function in which one holds one of `ops`. Says if there was any."""
    functions: dict[ir.Operation, None] = {}
    for op in ops:
        ancestors = list(_ancestors(op))
        if any(name_of(ancestor) in _LOOPS for ancestor in ancestors):
            functions.update((found, None) for found in ancestors if found.name == "func.func")
    for function in functions:
        conversion = PassManager.parse("func.func(convert-torch-onnx-to-torch)", function.context)
        # A loop that torch-mlir cannot convert stays, for its own pipeline to report.
        with _only_loops_showing(function), contextlib.suppress(ir.MLIRError):
            conversion.run(function)
    return bool(functions)


def _ancestors(op: ir.Operation) -> Iterator[ir.Operation]:
    while (op := op.parent) is not None:
        yield op


@contextlib.contextmanager
def _only_loops_showing(function: ir.Operation) -> Iterator[None]:
    """The conversion goes by an operator's name, so give the others a name that it ignores."""

    def rename(op: ir.Operation, name: str) -> None:
        op.attributes["name"] = ir.StringAttr.get(name, function.context)

    for op in find_ops(function, lambda op: op.name == "torch.operator"):
        if name_of(op) not in _CONVERTED:
            rename(op, _DISGUISE + name_of(op))
    try:
        yield
    finally:
        for op in find_ops(function, lambda op: name_of(op).startswith(_DISGUISE)):
            rename(op, name_of(op).removeprefix(_DISGUISE))
