"""The legalizations of ATen ops, in the order in which they run."""

from ..moments import Legalizations

LEGALIZATIONS: Legalizations = {}
