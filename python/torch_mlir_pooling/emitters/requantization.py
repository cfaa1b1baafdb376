"""From a number of the source's quantization steps to a stored result."""

from torch_mlir import ir

from ..ops.epilogue import Quantize, Scale
from ..ops.pooling import Requantization
from .epilogue import apply


def requantize(steps: ir.Value, both: Requantization) -> ir.Value:
    return apply((Scale(both.source.scale), Quantize(both.result)), steps)
