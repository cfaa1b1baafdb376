"""Letting the caller seed a program's random ops."""

from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import func, ml_program

from ..passes.mlir.traversal import find_ops
from .arrays import entry_function
from .calling.signature import Signature, Slot

# torch-mlir keeps its generator in a global of this name, which always starts at 0.
_GENERATOR = "global_seed"


def take_seed_as_state(module: ir.Module, signature: Signature) -> Signature:
    """If the lowered program draws random numbers, make their seed its last operand and result."""
    if not find_ops(module.operation, _is_generator):
        return signature
    function = entry_function(module)
    body = function.entry_block
    with module.context, function.location:
        kind = ir.RankedTensorType.get([], ir.IntegerType.get_signless(64))
        generator = ir.FlatSymbolRefAttr.get(_GENERATOR)
        seed = body.add_argument(kind, function.location)
        with ir.InsertionPoint.at_block_begin(body):
            ml_program.global_store(generator, seed)
        for end in find_ops(function.operation, lambda op: op.name == "func.return"):
            with ir.InsertionPoint(end):
                func.ReturnOp([*end.operands, ml_program.global_load(kind, generator)])
            end.erase()
        widened = ir.FunctionType.get([*function.type.inputs, kind], [*function.type.results, kind])
        function.attributes["function_type"] = ir.TypeAttr.get(widened)
    state = [*signature.state, Slot("random seed", dtype="int64", is_written=True)]
    return replace(signature, state=state, is_random=True)


def _is_generator(op: ir.Operation) -> bool:
    return op.name == "ml_program.global" and str(op.attributes["sym_name"].value) == _GENERATOR
