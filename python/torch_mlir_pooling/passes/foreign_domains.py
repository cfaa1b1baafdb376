"""torch-mlir's importer names every ONNX op `onnx.NAME`, whatever its domain."""

from torch_mlir import ir

from .mlir.torch_values import name_of
from .pooling.onnx_operators import PREFIX, onnx_function

_DOMAINS = "torch.onnx_meta.opset_versions"
# In these, no op has a standard pool's name and another meaning.
_KNOWN = ("ai.onnx", "ai.onnx.ml", "ai.onnx.training", "ai.onnx.preview.training", "com.microsoft")


def doubt_about_domain(op: ir.Operation) -> str | None:
    """Why an operator that is named like one of ONNX's may be another op."""
    function = onnx_function(op) if name_of(op).startswith(PREFIX) else None
    if function is None or _DOMAINS not in function.attributes:
        return None
    imported = function.attributes[_DOMAINS]
    names = (imported[position].name for position in range(len(imported)))
    if not (foreign := ", ".join(f"'{name}'" for name in names if name not in _KNOWN)):
        return None
    return (
        f"'{name_of(op)}' op may not be the standard one: its function imports the domain "
        f"{foreign}, and the IR does not say which ops are of it. Give the model itself to "
        "torch-mlir-pooling or torch_mlir_pooling.onnx.import_and_lower"
    )
