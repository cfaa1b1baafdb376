"""Optional dependencies, and what to say when one is missing."""

import importlib

from ..errors import MissingExtraError

_EXTRA_OF_MODULE = {
    "torch": "torch",
    "torchvision": "torchvision",
    "iree.compiler": "iree",
    "iree.runtime": "iree",
    "onnx": "onnx",
    "onnxruntime": "onnx",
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
