"""Refusing inputs that a program was not compiled for."""

from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from .expressions import Expression, as_text, evaluate, inputs_read
from .operands import dtype_name, is_array, is_tensor
from .signature import Signature, Slot

_SCALAR_TYPES = {"int64": int, "float64": float, "bool": bool}
_BOUNDS = {"==": "", "!=": "other than ", ">=": "at least ", "<=": "at most "}


def check_inputs(signature: Signature, values: Sequence[Any]) -> None:
    """Check the types, sizes and guards of a call's flattened inputs."""
    for position, slot in enumerate(signature.inputs):
        value = values[position]
        if slot.kind == "tensor":
            _check_tensor(slot, value)
        elif slot.kind == "scalar":
            if type(value) is not (scalar := _SCALAR_TYPES[slot.dtype]):
                raise InputError(
                    f"input {slot.name} is {value!r}, but must be of type {scalar.__name__}"
                )
        # Comparing the text tells 1 from 1.0 and True, and finds a NaN equal to itself.
        elif repr(value) != repr(slot.value):
            raise InputError(f"input {slot.name} is {value!r}, but was compiled as {slot.value!r}")
    for guard in signature.guards:
        if not _holds(guard, values):
            raise InputError(_complaint(guard, signature.inputs, values))


def check_layouts(signature: Signature, values: Sequence[Any]) -> None:
    """Check the strides of inputs that have passed `check_inputs`, where they matter."""
    for layout in signature.layouts:
        value, name = values[layout.input], signature.inputs[layout.input].name
        wanted = [evaluate(stride, values) for stride in layout.strides]
        if is_tensor(value):
            found, offset = list(value.stride()), value.storage_offset()
        else:
            found, offset = [stride // value.itemsize for stride in value.strides], 0
        triples = zip(value.shape, found, wanted, strict=True)
        if 0 not in value.shape and any(size > 1 and a != b for size, a, b in triples):
            raise InputError(
                f"input {name} has the strides {found}, but the model observes them, and was "
                f"compiled for {wanted}"
            )
        if layout.offset not in (None, offset):
            raise InputError(
                f"input {name} has the storage offset {offset}, but the model reads by address, "
                f"and was compiled for {layout.offset}"
            )


def _check_tensor(slot: Slot, value: Any) -> None:
    if not (is_tensor(value) or is_array(value)):
        raise InputError(
            f"input {slot.name} is a {type(value).__name__}, but must be an array or a tensor"
        )
    if dtype_name(value) != slot.dtype:
        wanted = f"torch.{slot.dtype}" if is_tensor(value) else slot.dtype
        raise InputError(f"input {slot.name} has dtype {value.dtype}, but must have {wanted}")
    shape = value.shape
    if len(shape) != len(slot.shape):
        raise InputError(_shapes(slot, value))
    for dimension, size in enumerate(slot.shape):
        if size is not None and size != shape[dimension]:
            raise InputError(f"{_shapes(slot, value)}: dimension {dimension} must be {size}")


def _holds(guard: Expression, values: Sequence[Any]) -> bool:
    try:
        return bool(evaluate(guard, values))
    except (ArithmeticError, ValueError):
        return False


def _shapes(slot: Slot, value: Any) -> str:
    expected = ", ".join("?" if size is None else str(size) for size in slot.shape)
    return f"input {slot.name} has shape {list(value.shape)}, but must have [{expected}]"


def _complaint(guard: Expression, slots: Sequence[Slot], values: Sequence[Any]) -> str:
    found = " and ".join(
        f"input {slots[n].name} has shape {list(values[n].shape)}"
        if slots[n].kind == "tensor"
        else f"input {slots[n].name} is {values[n]}"
        for n in dict.fromkeys(inputs_read(guard))
    )
    match guard:
        case [relation, ["size", _, dimension], int(bound)] if relation in _BOUNDS:
            return f"{found}, but dimension {dimension} must be {_BOUNDS[relation]}{bound}"
    condition = as_text(guard, [slot.name for slot in slots])
    return f"{found}, but the program was exported for sizes where {condition}"
