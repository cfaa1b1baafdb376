"""The legalizations of ONNX operators, in the order in which they run."""

from ..moments import Legalizations, Moment
from .integer_casts import lower_integer_casts
from .linear_quantization import expand_quantization
from .newer_ops import lower_newer_ops
from .run_time_shapes import check_squeezes, empty_reversed_ranges
from .while_loops import lower_loops

LEGALIZATIONS: Legalizations = {
    Moment.IMPORTED: (lower_loops,),
    Moment.EMITTED: (
        expand_quantization,
        lower_integer_casts,
        lower_newer_ops,
        check_squeezes,
        empty_reversed_ranges,
    ),
}
