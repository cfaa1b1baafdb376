"""The legalizations of ONNX operators, in the order in which they run."""

from ..moments import Legalizations, Moment
from .integer_casts import lower_integer_casts
from .linear_quantization import expand_quantization

LEGALIZATIONS: Legalizations = {Moment.EMITTED: (expand_quantization, lower_integer_casts)}
