"""Moving NumPy arrays and PyTorch tensors to and from compiled code.

PyTorch is never imported here: a caller who has a tensor has imported it already.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError

# A contiguous array or a scalar. Only an array's element width matters, so bf16 needs no dtype.
# Code for CUDA also takes tensors that are on its GPU, and then returns such tensors.
Operand: TypeAlias = NDArray[Any] | int | float
Executable: TypeAlias = Callable[[Sequence[Operand]], list[Operand]]
# IREE's code assumes that a buffer starts at a multiple of this.
ALIGNMENT = 64
_ARRAYS = np.ndarray, np.generic
_INTEGERS = {width: np.dtype(f"i{width}") for width in (1, 2, 4, 8)}
# PyTorch has these types, and NumPy does not.
_NOT_IN_NUMPY = "bfloat", "float8", "float4", "complex32"


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and type(value) is not np.ndarray and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return isinstance(value, _ARRAYS)


def dtype_name(value: Any) -> str:
    return _name_of(value.dtype)


@functools.cache
def _name_of(dtype: Any) -> str:
    """NumPy takes several microseconds to print a type, which would slow every call."""
    return str(dtype).removeprefix("torch.")


def check_readable(name: str, tensor: Any, device: str) -> None:
    """Refuse a tensor whose elements do not lie in memory that code for IREE's `device` reads."""
    torch = sys.modules["torch"]
    takes_cuda = device == "cuda"
    if not (tensor.is_cpu or (takes_cuda and tensor.is_cuda)) or tensor.layout is not torch.strided:
        raise InputError(
            f"input {name} is a {tensor.layout} tensor on {tensor.device}, "
            f"but must be a dense one on {'cpu or cuda' if takes_cuda else 'cpu'}"
        )
    if tensor.is_nested:
        raise InputError(f"input {name} is a nested tensor, but must be a dense one")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise InputError(
            f"input {name} is a {type(tensor).__name__}, which defines its own operations and has "
            "no elements that compiled code can read: pass a plain tensor"
        )
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise InputError(
            f"input {name} belongs to a transform such as vmap or grad, which cannot look into "
            "compiled code: pass a plain tensor"
        )
    if not tensor.untyped_storage().nbytes() and tensor.numel() and not tensor._is_zerotensor():
        raise InputError(f"input {name} has no elements to read: its storage was freed")


def to_operand(value: Any, device: str = "cpu") -> Any:
    """What code for IREE's `device` takes for this value."""
    if is_tensor(value):
        value = _dense(value)
        # IREE runs on the first GPU.
        if device == "cuda" and value.is_cuda and not value.device.index and value.numel():
            value = value.detach().resolve_conj()
            return value.clone() if value.data_ptr() % ALIGNMENT else value
        needs_force = value.requires_grad or not value.is_cpu or value.is_conj()
        value = value.numpy(force=needs_force)
    elif not is_array(value):
        return value
    dense = np.asarray(value, order="C")
    return dense if dense.dtype.kind == "c" else dense.view(_INTEGERS[dense.itemsize])


def _dense(tensor: Any) -> Any:
    """The values in row-major order, in a type that NumPy has."""
    # The memory of these tensors does not hold their values until they are copied.
    if tensor.is_neg() or tensor._is_zerotensor():
        tensor = tensor.clone()
    if dtype_name(tensor).startswith(_NOT_IN_NUMPY):
        tensor = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.itemsize}"))
    return tensor.contiguous()


def to_array(result: Operand, dtype: str) -> NDArray[Any]:
    if dtype.startswith(_NOT_IN_NUMPY):
        import ml_dtypes  # noqa: F401 (it teaches NumPy these names)
    return np.asarray(to_operand(result) if is_tensor(result) else result).view(dtype)


def to_tensor(result: Any, dtype: str, device: Any = None) -> Any:
    """A `device` of None is the CPU. Each step in NumPy takes a fifth of its time in PyTorch."""
    torch = sys.modules["torch"]
    if is_tensor(result):
        tensor = result.view(getattr(torch, dtype))
    elif dtype.startswith(_NOT_IN_NUMPY):
        tensor = torch.from_numpy(result).view(getattr(torch, dtype))
    else:
        tensor = torch.from_numpy(result.view(dtype))
    return tensor if device is None and tensor.is_cpu else tensor.to(device or "cpu")
