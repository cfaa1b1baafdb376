"""What a driver needs to combine the pass with torch-mlir's TorchScript route.

That route ends in a check which admits only Torch ops, so the pass has to run after it. That is
also the first moment at which TorchScript's tensors have a known rank and value semantics. Until
then, the pooling ops have to be kept from the two rewrites that torch-mlir gets wrong.
"""

from torch_mlir import ir

from ...ops.frontends import aten
from ..mlir.mutations import Writes
from ..mlir.torch_values import name_of, producer
from ..mlir.traversal import find_ops
from .aten_operators import PREFIX

# The decomposition of an adaptive pooling is right for only some sizes.
_UNDECOMPOSED = "backend-legal-ops=" + ",".join(f"aten.{name}" for name in aten.OPS)

# The passes that check the backend contract, with the options that each is to be given.
CONTRACT_PASSES = {
    "torch-lower-to-backend-contract": _UNDECOMPOSED,
    "torchscript-module-to-torch-backend-pipeline": _UNDECOMPOSED,
    "torch-function-to-torch-backend-pipeline": _UNDECOMPOSED,
    "torch-verify-backend-contract-no-decompositions": "",
}


def write_out_lists(root: ir.Operation) -> None:
    """Replace each empty stride with the kernel size that it stands for.

    torch-mlir's canonicalizer reads past the end of an empty stride if another list has one entry.
    """
    writes = Writes(root)
    for op in find_ops(root, lambda op: name_of(op).removeprefix(PREFIX) in aten.OPS):
        names = aten.OPS[name_of(op).removeprefix(PREFIX)][0].parameters
        operands = dict(zip(names, op.operands, strict=False))
        if "kernel_size" in operands and "stride" in operands and not writes.changes_a_list_of(op):
            stride = producer(operands["stride"])
            if stride and stride.name == "torch.prim.ListConstruct" and not len(stride.operands):
                op.operands[names.index("stride")] = operands["kernel_size"]
