"""`accelerate`: making a model's pooling modules run on the native kernels."""

import functools
import warnings
from typing import Any, TypeVar

from .errors import InputError
from .extras import require

require("torch", "accelerate")

import torch

from . import functional

_Model = TypeVar("_Model", bound=torch.nn.Module)

_WINDOW = ("kernel_size", "stride", "padding")
_MAX = (*_WINDOW, "dilation", "ceil_mode", "return_indices")
_AVERAGE = (*_WINDOW, "ceil_mode", "count_include_pad")
_FRACTIONAL = ("kernel_size", "output_size", "output_ratio", "return_indices", "_random_samples")
# A family's class, its function, its ranks, and the attributes that are the function's arguments.
_FAMILIES = (
    ("MaxPool", "max_pool", (1, 2, 3), _MAX),
    ("AvgPool", "avg_pool", (1,), _AVERAGE),
    ("AvgPool", "avg_pool", (2, 3), (*_AVERAGE, "divisor_override")),
    ("AdaptiveMaxPool", "adaptive_max_pool", (1, 2, 3), ("output_size", "return_indices")),
    ("AdaptiveAvgPool", "adaptive_avg_pool", (1, 2, 3), ("output_size",)),
    ("FractionalMaxPool", "fractional_max_pool", (2, 3), _FRACTIONAL),
    ("LPPool", "lp_pool", (1, 2, 3), ("norm_type", "kernel_size", "stride", "ceil_mode")),
    ("MaxUnpool", "max_unpool", (1, 2, 3), _WINDOW),
)
_FUNCTION_OF_FORWARD = {
    getattr(torch.nn, f"{module}{rank}d").forward: (f"{function}{rank}d", attributes)
    for module, function, ranks, attributes in _FAMILIES
    for rank in ranks
}


def accelerate(model: _Model) -> _Model:
    """Make the pooling modules of `model` use `functional`, in place, and return the model.

    The modules keep their classes, hooks and state. One with a `forward` of its own is left alone.
    A model with no such module gets a warning.
    """
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model is a {type(model).__name__}, but must be an nn.Module")
    for module in model.modules():
        # A scripted module has no `forward` on its class that can be read.
        if isinstance(module, torch.jit.ScriptModule) or "forward" in vars(module):
            continue
        if found := _FUNCTION_OF_FORWARD.get(type(module).forward):
            # Unlike a closure, a partial follows its module through `deepcopy` and `torch.save`.
            forward = unpooling_forward if "unpool" in found[0] else pooling_forward
            module.forward = functools.partial(forward, module, *found)
    if not any(map(_is_accelerated, model.modules())):
        warnings.warn(
            f"accelerate found no pooling module to change in this {type(model).__name__}. If it "
            "calls torch.nn.functional, import torch_mlir_pooling.functional in its place, or use "
            'torch.compile(model, backend="mlir_pooling")',
            stacklevel=2,
        )
    return model


def _is_accelerated(module: torch.nn.Module) -> bool:
    function = getattr(vars(module).get("forward"), "func", None)
    return function in (pooling_forward, unpooling_forward)


# A saved model refers to these two by name, so their names and parameters must stay as they are.


def pooling_forward(module: Any, function: str, attributes: tuple[str, ...], input: Any) -> Any:
    return getattr(functional, function)(input, *[getattr(module, name) for name in attributes])


def unpooling_forward(
    module: Any,
    function: str,
    attributes: tuple[str, ...],
    input: Any,
    indices: Any,
    output_size: Any = None,
) -> Any:
    window = [getattr(module, name) for name in attributes]
    return getattr(functional, function)(input, indices, *window, output_size)
