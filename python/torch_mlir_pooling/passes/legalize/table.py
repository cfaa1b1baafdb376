"""The legalizations, in the order in which they run."""

import enum

from ..mlir.torch_builder import ModulePass
from ..onnx_loops import lower_loops
from . import conversions, indices, narrow_types, quantization, shapes, wrong_folds
from .deformations import lower_deformable_convolutions
from .global_pools import recognize_global_pools
from .group_norms import expand_group_norms
from .math_functions import mend_math_functions
from .nan_bounds import keep_nan_in_bounds
from .unsigned import widen_unsigned


class Moment(enum.Enum):
    # The ops are as they were imported. What is rewritten now can become part of a group.
    IMPORTED = enum.auto()
    # Our groups are emitted, so the ops that they recognise by name are free to be rewritten.
    EMITTED = enum.auto()
    # torch-mlir has converted ONNX to ATen and has decomposed it, so one rewrite serves both.
    DECOMPOSED = enum.auto()
    LINALG = enum.auto()


LEGALIZATIONS: dict[Moment, tuple[ModulePass, ...]] = {
    Moment.IMPORTED: (
        lower_loops,
        recognize_global_pools,
        indices.mask_nonzero_operands,
        lower_deformable_convolutions,
    ),
    # torch-mlir would fold and decompose unsigned ops wrongly, but those of ONNX appear only later.
    Moment.EMITTED: (
        quantization.expand_dequantize_linear,
        quantization.expand_quantize_linear,
        conversions.lower_integer_casts,
        conversions.lower_newer_ops,
        shapes.drop_empty_results,
        expand_group_norms,
        quantization.expand_quantize,
        quantization.expand_dequantize,
        widen_unsigned,
        narrow_types.accumulate_in_single_precision,
        narrow_types.widen_scaled_bytes,
        wrong_folds.prevent_wrong_folds,
    ),
    Moment.DECOMPOSED: (
        shapes.lower_dynamic_views,
        conversions.lower_bitcasts,
        conversions.truncate_on_the_host,
        shapes.write_long_concatenations,
        widen_unsigned,
        shapes.crop_negative_pads,
        keep_nan_in_bounds,
        indices.wrap_negative_targets,
        indices.floor_in_integers,
        wrong_folds.keep_branches,
    ),
    Moment.LINALG: (
        wrong_folds.reveal_operands,
        mend_math_functions,
        shapes.flatten_element_lists,
        indices.separate_shared_outputs,
    ),
}
