"""Taking the infinities out of IR, for hardware that has none."""

import math

from torch_mlir import ir

from .mlir.traversal import find_ops

_LARGEST = {
    "f16": (2 - 2**-10) * 2**15,
    "bf16": (2 - 2**-7) * 2**127,
    "f32": (2 - 2**-23) * 2**127,
    "f64": (2 - 2**-52) * 2**1023,
}


def replace_infinities(module: ir.Module) -> None:
    """Make each infinite `arith.constant` the finite value nearest to it.

    torch-mlir starts its maxima from that value under `allow-non-finites=false`. The model's own
    constants are Torch-dialect ops until its pipelines run, so before those they are left alone.
    """
    with module.context:
        for op in find_ops(module.operation, lambda op: op.name == "arith.constant"):
            value = op.attributes["value"]
            is_splat = isinstance(value, ir.DenseElementsAttr) and value.is_splat
            scalar = value.get_splat_value() if is_splat else value
            if isinstance(scalar, ir.FloatAttr) and math.isinf(scalar.value):
                largest = math.copysign(_LARGEST[str(scalar.type)], scalar.value)
                finite = ir.FloatAttr.get(scalar.type, largest, op.location)
                finite = ir.DenseElementsAttr.get_splat(value.type, finite) if is_splat else finite
                op.attributes["value"] = finite
