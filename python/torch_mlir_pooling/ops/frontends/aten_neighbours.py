"""The ATen calls round a pooling, as a pad and as steps that have eager PyTorch's arithmetic."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import UnsupportedPoolingError
from .. import epilogue as steps
from ..elements import Element
from ..epilogue import Add, Clamp, Convert, Divide, Epilogue, Operand, Scale, ScaleAndAdd
from ..fusing import with_pad, with_steps
from . import quantization
from .call import Match, TensorSpec

PADS = ("pad", "constant_pad_nd")
DEQUANTIZE, QUANTIZE = "dequantize_per_tensor", "quantize_per_tensor"
_HALVES = (Element.F16, Element.BF16)


@dataclass(frozen=True)
class Given:
    """A tensor that a neighbour reads, and that a call has in this slot."""

    slot: int
    spec: TensorSpec


@dataclass(frozen=True)
class Neighbour:
    """An op that writes nothing. The value that passes through is its argument `through`."""

    op: str
    through: str
    arguments: tuple[tuple[str, Any], ...]

    @property
    def name(self) -> str:
        return self.op.split(".")[1]


def describe_fused(
    describe: Callable[[TensorSpec], Match],
    source: TensorSpec,
    before: Sequence[Neighbour],
    after: Sequence[Neighbour],
) -> Match:
    """`describe` takes the pooling's own input. Raises if one kernel cannot do it all."""
    before, after, element = list(before), list(after), source.element
    prologue: Epilogue = ()
    quantizing: Epilogue = ()
    if before and before[0].name == DEQUANTIZE:
        stored = _stored(before.pop(0))
        _require(stored.element is element)
        prologue, element = (steps.Dequantize(stored),), Element.F32
    if after and after[-1].name == QUANTIZE:
        _require(element is Element.F32)
        quantizing = (steps.Quantize(_stored(after.pop())),)
    pad = before.pop() if before and before[-1].name in PADS else None
    widths, value = _pad(pad, len(source.shape))
    shape = tuple(size + sum(pair) for size, pair in zip(source.shape, widths, strict=True))
    match = describe(TensorSpec(shape, element))
    pooling = with_pad(match.pooling, widths, value) if pad else match.pooling
    _require(not match.pooling.is_backward and 0 not in source.shape)
    assert isinstance(element, Element)
    if pooling is None:
        raise UnsupportedPoolingError("its pad cannot be fused")
    # Without a batch, the dimension that a BatchNorm takes for the channels is a spatial one.
    reader = _Reader(element, len(shape), pooling.batch[1] if len(pooling.batch) == 2 else None)
    fused = with_steps(pooling, prologue + reader.read(before), reader.read(after) + quantizing)
    return replace(match, pooling=fused)


def _require(condition: object) -> None:
    if not condition:
        raise UnsupportedPoolingError("a neighbour cannot be fused with it")


def _stored(neighbour: Neighbour) -> steps.Quantized:
    given = dict(neighbour.arguments)
    numbers = given["scale"], given["zero_point"], (given["quant_min"], given["quant_max"])
    stored = quantization.quantized(given["dtype"], *numbers, by_reciprocal=True)
    _require(stored and given.get("out_dtype") in (None, Element.F32))
    assert stored
    return stored


def _pad(pad: Neighbour | None, rank: int) -> tuple[list[tuple[int, int]], float]:
    given = dict(pad.arguments) if pad else {}
    _require(given.get("mode", "constant") == "constant")
    flat = [*given.get("pad", ()), *[0] * 2 * rank][: 2 * rank]
    return list(zip(flat[::2], flat[1::2], strict=True))[::-1], float(given.get("value") or 0)


@dataclass(frozen=True)
class _Reader:
    """Reads steps for values of this type and rank."""

    element: Element
    rank: int
    channels: object

    def read(self, neighbours: Sequence[Neighbour]) -> Epilogue:
        found: Epilogue = ()
        for neighbour in neighbours:
            _require(self.element is Element.F32 or self.element in _HALVES)
            own = self._steps(neighbour.name, neighbour.through, dict(neighbour.arguments))
            if self.element in _HALVES:
                own = (Convert(self.element, Element.F32), *own, Convert(Element.F32, self.element))
            found += own
        return found

    def _steps(self, name: str, through: str, given: dict[str, Any]) -> Epilogue:
        _require(given.get("alpha", 1) == 1 and not given.get("rounding_mode"))
        is_first = through in ("self", "input")
        other = given.get("other" if is_first else "self")
        _require(is_first or name in ("add", "mul", "sub"))
        match name:
            case "batch_norm" | "_native_batch_norm_legit_no_training":
                return self._batch_norm(given)
            case "add":
                return (Add(self._term(other)),)
            case "sub" if is_first:
                term = self._term(other)
                return (Add(_then(term, Scale(-1.0)) if isinstance(term, Operand) else -term),)
            case "sub" | "rsub":
                return Scale(-1.0), Add(self._term(other))
            case "mul":
                return (Scale(self._term(other)),)
            case "div":
                return (Divide(self._term(other)),)
            case "leaky_relu":
                return (steps.Leak(self._term(given["negative_slope"])),)
            case "prelu":
                return (steps.Leak(self._vector(given["weight"], (self.element,))),)
            case "_prelu_kernel":
                return (steps.Leak(self._term(given["weight"])),)
            case "hardtanh":
                return _clamp(given["min_val"], given["max_val"])
            case "clamp" | "clamp_min" | "clamp_max":
                return _clamp(given.get("min"), given.get("max"))
        _require(name in _WITHOUT_ARGUMENTS)
        return _WITHOUT_ARGUMENTS[name]

    def _batch_norm(self, given: dict[str, Any]) -> Epilogue:
        def vector(name: str) -> Operand:
            return self._vector(given[name], (self.element, Element.F32))

        _require(not given.get("training"))
        gain = (Scale(vector("weight")),) if given["weight"] else ()
        factor = _then(vector("running_var"), Add(given["eps"]), steps.Curve("rsqrt"), *gain)
        bias = vector("bias") if given["bias"] else 0.0
        addend = _then(vector("running_mean"), Scale(-1.0), ScaleAndAdd(factor, bias))
        return (ScaleAndAdd(factor, addend),)

    def _term(self, value: Any) -> float | Operand:
        """A number, or a tensor that is broadcast along all but the channels."""
        if not isinstance(value, Given):
            _require(isinstance(value, int | float))
            # PyTorch rounds the number to a half type for some ops, and not for others.
            _require(self.element is Element.F32 or _is_short(value))
            return float(value)
        shape = (1,) * (self.rank - len(value.spec.shape)) + value.spec.shape
        _require(len(shape) == self.rank and set(shape[:1] + shape[2:]) == {1})
        return self._vector(replace(value, spec=replace(value.spec, shape=shape[1:2])))

    def _vector(self, value: Any, elements: Sequence[Element] = ()) -> Operand:
        _require(isinstance(value, Given) and isinstance(self.channels, int))
        element = value.spec.element
        _require(element in (elements or [self.element]))
        _require(value.spec.shape in ((1,), (self.channels,)))
        widening = (Convert(element, Element.F32),) * (element in _HALVES)
        return Operand(value.slot, steps.Spread.CHANNELS, element, widening)


_WITHOUT_ARGUMENTS: dict[str, Epilogue] = {
    "neg": (Scale(-1.0),),
    "relu": (Clamp(0.0),),
    "relu6": (Clamp(0.0, 6.0),),
    "hardsigmoid": (Add(3.0), Clamp(0.0, 6.0), Divide(6.0)),
    "hardswish": (Scale(steps.Derived((Add(3.0), Clamp(0.0, 6.0)))), Divide(6.0)),
}


def _is_short(number: float) -> bool:
    """Whether both half types hold it exactly."""
    mantissa, exponent = math.frexp(number)
    return (mantissa * 256).is_integer() and abs(exponent) < 14


def _then(operand: Operand, *more: steps.Step) -> Operand:
    return replace(operand, steps=operand.steps + more)


def _clamp(lowest: Any, highest: Any) -> Epilogue:
    bounds = (-math.inf if lowest is None else lowest, math.inf if highest is None else highest)
    _require(all(isinstance(bound, int | float) and not math.isnan(bound) for bound in bounds))
    return (Clamp(*map(float, bounds)),)
