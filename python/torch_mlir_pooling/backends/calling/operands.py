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
Operand: TypeAlias = NDArray[Any] | int | float
Executable: TypeAlias = Callable[[Sequence[Operand]], list[Operand]]


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic)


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


def to_operand(value: Any) -> Any:
    if is_array(value):
        dense = np.asarray(value, order="C")
        return dense if dense.dtype.kind == "c" else dense.view(f"i{dense.itemsize}")
    if not is_tensor(value):
        return value
    # The memory of these tensors does not hold their values until they are copied.
    if value.is_neg() or value._is_zerotensor():
        value = value.clone()
    if not value.is_complex():
        value = value.view(getattr(sys.modules["torch"], f"int{8 * value.itemsize}"))
    return value.contiguous().numpy(force=True)


def to_array(result: Operand, dtype: str) -> NDArray[Any]:
    if dtype.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401 (it teaches NumPy these names)
    return np.asarray(result).view(dtype)


def to_tensor(result: Operand, dtype: str, device: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.from_numpy(result).view(getattr(torch, dtype)).to(device)
