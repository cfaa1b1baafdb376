"""The group and instance norms that no kernel took, as means.

torch-mlir takes a dynamic size for -1 in them, and sums a whole group at once, which loses digits.
"""

from torch_mlir import ir

from ...ops.sizes import symbol
from ..fusion.arguments import stem_of
from ..fusion.norm_patterns import GROUP_NORMS, read_group_norm
from ..mlir.torch_builder import (
    along,
    aten,
    combined,
    converted,
    element_of,
    rewriting,
    shape_of,
    torch_integers,
)
from ..mlir.torch_dialect import value_tensor_type
from ..mlir.torch_values import Dimension


@rewriting(where=lambda op: stem_of(op) in GROUP_NORMS)
def expand_group_norms(op: ir.Operation) -> list[ir.Value] | None:
    if (norm := read_group_norm(op)) is None:
        return None
    source, groups = norm.mean.source, norm.mean.groups
    x = converted(source, "f64" if element_of(source) == "f64" else "f32")
    centred = combined("sub", x, _group_means(x, groups), 1)
    variance = _group_means(combined("mul", centred, centred), groups)
    spread = aten("add.Scalar", variance.type, variance, norm.epsilon, 1)
    x = combined("mul", centred, aten("rsqrt", spread.type, spread))
    x = combined("mul", x, along(norm.gain, 1, x)) if norm.gain else x
    x = combined("add", x, along(norm.bias, 1, x), 1) if norm.bias else x
    return [converted(x, element_of(op.result))]


def _group_means(x: ir.Value, groups: int | None) -> ir.Value:
    """The mean of each channel's group, in the shape [N, C, 1, ...]."""
    for axis in range(len(shape_of(x)) - 1, 1, -1):
        x = _mean(x, axis)
    if groups in (None, shape_of(x)[1]):
        return x
    batch, channels, *ones = (size or symbol(Dimension(x, n)) for n, size in enumerate(shape_of(x)))
    sizes = batch, groups or 1, channels // (groups or 1)
    grouped = aten("view", value_tensor_type(sizes, element_of(x)), x, torch_integers(sizes))
    (members,) = torch_integers(sizes[2:])
    shared = aten("broadcast_to", grouped.type, _mean(grouped, 2), [-1, -1, members])
    return aten("view", x.type, shared, torch_integers((batch, channels, *ones)))


def _mean(x: ir.Value, axis: int) -> ir.Value:
    shape = [1 if n == axis else size for n, size in enumerate(shape_of(x))]
    return aten("mean.dim", value_tensor_type(shape, element_of(x)), x, [axis], True, None)
