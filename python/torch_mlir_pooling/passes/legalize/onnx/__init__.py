"""The legalizations of ONNX operators, in the order in which they run."""

from ..moments import Legalizations

LEGALIZATIONS: Legalizations = {}
