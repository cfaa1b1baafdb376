"""Dependencies that are optional or private, and what to say when one is missing."""

import importlib
import operator
from typing import Any

from .errors import MissingExtraError

_EXTRA_OF_MODULE = {
    "torch": "torch",
    "torchvision": "torchvision",
    "iree.compiler": "iree",
    "iree.runtime": "iree",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "onnxscript": "onnx",
}


def require(module: str, purpose: str) -> None:
    """Import `module`, or say which extra provides it."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}, which cannot be imported ({error}). "
            f"Install it with: pip install 'torch-mlir-pooling[{_EXTRA_OF_MODULE[module]}]'"
        ) from None


def private(module: str, name: str) -> Any:
    """A part of a dependency that is not in its public API, and so may be gone in a new release."""
    try:
        return operator.attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"torch-mlir-pooling needs {module}.{name}, which the installed {package} does not "
            f"have ({error}). Run 'pip check', and install a version that it accepts"
        ) from None
