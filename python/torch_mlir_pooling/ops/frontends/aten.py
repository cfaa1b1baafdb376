"""The Torch frontend: ATen's pooling ops, with the rules that PyTorch enforces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..axes import Fractional, Indexed, Sliding, adaptive, whole
from ..elements import Element
from ..pooling import Average, AverageGradient, Max, Numbering, Pooling, Scatter
from ..sizes import Shape, all_of, any_of
from .aten_arguments import Arguments
from .call import Argument, Match

FLOATS = tuple(element for element in Element if element.is_float)


@dataclass(frozen=True)
class Family:
    """The ops that differ only in their number of spatial axes.

    `read` describes the forward pooling, also for a backward op.
    """

    pattern: str
    ranks: tuple[int, ...]
    parameters: tuple[str, ...]
    read: Callable[[Arguments, Element, bool], Pooling]
    elements: tuple[Element, ...]
    results: int = 1


def describe(
    name: str, values: Sequence[Argument], *, indices: bool = True, from_onnx: bool = False
) -> Match:
    """Describe the ATen op `name`, one of `OPS`.

    `indices` says whether anything reads a second result. `from_onnx` admits the wider forms that
    torch-mlir's ONNX conversion produces.
    """
    family, rank = OPS[name]
    names = [n for n in family.parameters if not (rank == 1 and n == "divisor_override")]
    arguments = Arguments(names, values, rank)
    pooling = family.read(arguments, arguments.element("self", family.elements), from_onnx)
    if "grad_output" in arguments:
        pooling = _gradient(pooling, arguments)
    elif family.results == 2 and indices:
        pooling = replace(pooling, operation=Max(Numbering.PLANE))
    arguments.rules.countable(pooling)
    source = "grad_output" if "grad_output" in arguments else "self"
    others = [name for name in ("indices", "random_samples") if name in arguments]
    return Match(pooling, arguments.positions(source, *others), arguments.rules)


def _gradient(forward: Pooling, arguments: Arguments) -> Pooling:
    arguments.require_tensor("grad_output", forward.result_shape, forward.element)
    if isinstance(forward.operation, Average):
        return replace(forward, operation=AverageGradient(forward.operation))
    arguments.require_tensor("indices", forward.result_shape, Element.I64)
    return replace(forward, operation=Scatter())


def _planes(arguments: Arguments, needs_channels: bool) -> tuple[Shape, Shape]:
    batch, lengths = arguments.split("self")
    arguments.rules.not_empty(lengths)
    if needs_channels:
        arguments.rules.require(
            batch[-1] >= 1, f"the input has {batch[-1]} channels, but must have at least 1"
        )
    return batch, lengths


def _sliding(
    arguments: Arguments, from_onnx: bool, whole_kernel_inside: bool = False
) -> tuple[Shape, tuple[Sliding, ...]]:
    rank, rules = arguments.rank, arguments.rules
    batch, lengths = _planes(arguments, needs_channels=True)
    # torch-mlir's ONNX conversion gives an average its dilations after the strides, and its
    # trailing pads after the leading ones.
    doubled = () if "dilation" in arguments or "grad_output" in arguments else (2 * rank,)
    kernel = arguments.per_axis("kernel_size", lowest=1)
    stride = arguments.per_axis("stride", lowest=1, also=(0, *doubled)) or kernel
    padding = arguments.per_axis("padding", lowest=0, also=doubled)
    dilation = stride[rank:] or (1,) * rank
    if "dilation" in arguments:
        dilation = arguments.per_axis("dilation", lowest=1)
    if not (from_onnx or len(stride) > rank or len(padding) > rank):
        rules.require(
            all_of(*(2 * pad <= taps for pad, taps in zip(padding, kernel, strict=True))),
            f"padding is {list(padding)}, but must be at most half of kernel_size {list(kernel)}",
        )
        if whole_kernel_inside:
            rules.require(
                all_of(*(length >= taps for length, taps in zip(lengths, kernel, strict=True))),
                f"the input's spatial size {list(lengths)} is smaller than kernel_size "
                f"{list(kernel)}, which must fit without padding",
            )
    ceil_mode = arguments.flag("ceil_mode")
    columns = (lengths, kernel, stride[:rank], dilation, padding[:rank], padding[-rank:])
    axes = tuple(map(Sliding, *columns, [ceil_mode] * rank))
    rules.windows_fit(axes)
    # A lone window takes no step, so it must not depend on a stride that only run time knows.
    return batch, tuple(whole(axis.length) if axis.covers else axis for axis in axes)


def _average(arguments: Arguments, element: Element, from_onnx: bool) -> Pooling:
    divisor = arguments.optional_size("divisor_override")
    if divisor is not None:
        arguments.rules.require(
            any_of(divisor < 0, divisor > 0), f"divisor_override is {divisor}, but must not be zero"
        )
    batch, axes = _sliding(arguments, from_onnx, whole_kernel_inside=arguments.rank == 3)
    return Pooling(Average(arguments.flag("count_include_pad"), divisor), batch, axes, element)


def _max(arguments: Arguments, element: Element, from_onnx: bool) -> Pooling:
    return Pooling(Max(), *_sliding(arguments, from_onnx), element)


def _adaptive_outputs(arguments: Arguments) -> Shape:
    if "output_size" in arguments:
        return arguments.sizes("output_size", (arguments.rank,), lowest=0)
    outputs = arguments.tensor("grad_output").shape[-arguments.rank :]
    arguments.rules.require(
        all_of(len(outputs) == arguments.rank, *(count >= 1 for count in outputs)),
        f"grad_output's spatial size is {list(outputs)}, "
        f"but must have {arguments.rank} axes, each at least 1 long",
    )
    return outputs


def _adaptive_max(arguments: Arguments, element: Element, from_onnx: bool) -> Pooling:
    batched = len(arguments.tensor("self").shape) == arguments.rank + 2
    batch, lengths = _planes(arguments, needs_channels=batched)
    axes = tuple(map(adaptive, lengths, _adaptive_outputs(arguments)))
    return Pooling(Max(), batch, axes, element)


def _adaptive_average(arguments: Arguments, element: Element, from_onnx: bool) -> Pooling:
    batched = len(arguments.tensor("self").shape) == arguments.rank + 2
    batch, lengths = _planes(arguments, needs_channels=batched and arguments.rank == 3)
    axes = tuple(map(adaptive, lengths, _adaptive_outputs(arguments)))
    return Pooling(Average(), batch, axes, element)


def _adaptive_average_or_mean(arguments: Arguments, element: Element, from_onnx: bool) -> Pooling:
    """To one window PyTorch takes a plain mean, of any rank and even of nothing."""
    rank, shape = arguments.rank, arguments.tensor("self").shape
    outputs = _adaptive_outputs(arguments)
    if outputs != (1,) * rank or rank == 1 or len(shape) < rank:
        return _adaptive_average(arguments, element, from_onnx)
    return Pooling(Average(), shape[:-rank], tuple(map(adaptive, shape[-rank:], outputs)), element)


def _fractional(arguments: Arguments, element: Element, from_onnx: bool) -> Pooling:
    rank, rules = arguments.rank, arguments.rules
    batch, lengths = _planes(arguments, needs_channels=len(arguments.split("self")[0]) == 2)
    kernel = arguments.sizes("kernel_size", (rank,), lowest=1)
    outputs = arguments.sizes("output_size", (rank,), lowest=0)
    axes = tuple(map(Fractional, lengths, outputs, kernel))
    if "random_samples" in arguments:
        spare = 1 if rank == 2 else 0
        rules.require(
            all_of(*(axis.outputs + axis.kernel - spare <= axis.length for axis in axes)),
            f"output_size {list(outputs)} and kernel_size {list(kernel)} are too large for an "
            f"input of size {list(lengths)}: their sum may be at most the size{' plus 1' * spare}",
        )
        given = arguments.tensor("random_samples").shape
        wanted = (1, *batch)[-2:]
        # PyTorch ignores samples for further batch items.
        rows = given[0] if len(given) == 3 else wanted[0]
        arguments.require_tensor("random_samples", (rows, wanted[1], rank), element)
        rules.require(
            rows >= wanted[0], f"random_samples has {rows} rows, but the batch needs {wanted[0]}"
        )
    return Pooling(Max(), batch, axes, element)


def _unpool(arguments: Arguments, element: Element, from_onnx: bool) -> Pooling:
    rank = arguments.rank
    batch, outputs = _planes(arguments, needs_channels=len(arguments.split("self")[0]) == 2)
    # torch-mlir's ONNX conversion passes the whole result shape.
    lengths = arguments.sizes("output_size", (rank, rank + 2) if from_onnx else (rank,), lowest=0)
    if "stride" in arguments:
        arguments.sizes("stride", (rank,), lowest=1)
        arguments.sizes("padding", (rank, 2 * rank) if from_onnx else (rank,), lowest=0)
    arguments.require_tensor("indices", batch + outputs, Element.I64)
    axes = tuple(map(Indexed, lengths[-rank:], outputs))
    return Pooling(Scatter(unpool=True), batch, axes, element)


_WINDOW = ("self", "kernel_size", "stride", "padding")
_AVERAGE = (*_WINDOW, "ceil_mode", "count_include_pad", "divisor_override")
_MAX = (*_WINDOW, "dilation", "ceil_mode")
_ADAPTIVE = ("self", "output_size")
_FRACTIONAL = ("self", "kernel_size", "output_size")
_UNPOOL = ("self", "indices", "output_size")
_GRAD, _INDICES = ("grad_output",), ("indices",)
_ALL, _SUMMABLE = tuple(Element), (*FLOATS, Element.I64)

FAMILIES = (
    Family("avg_pool{}d", (1, 2, 3), _AVERAGE, _average, _SUMMABLE),
    Family("avg_pool{}d_backward", (2, 3), _GRAD + _AVERAGE, _average, _SUMMABLE),
    Family("max_pool{}d", (1, 2, 3), _MAX, _max, _ALL),
    Family("max_pool{}d_with_indices", (1, 2, 3), _MAX, _max, _ALL, results=2),
    Family("max_pool{}d_with_indices_backward", (2, 3), _GRAD + _MAX + _INDICES, _max, FLOATS),
    Family("adaptive_avg_pool{}d", (1, 2, 3), _ADAPTIVE, _adaptive_average_or_mean, FLOATS),
    Family("_adaptive_avg_pool{}d", (2, 3), _ADAPTIVE, _adaptive_average, FLOATS),
    Family("_adaptive_avg_pool{}d_backward", (2, 3), (*_GRAD, "self"), _adaptive_average, FLOATS),
    Family("adaptive_max_pool{}d", (1, 2, 3), _ADAPTIVE, _adaptive_max, _ALL, results=2),
    Family(
        "adaptive_max_pool{}d_backward", (2, 3), (*_GRAD, "self", *_INDICES), _adaptive_max, FLOATS
    ),
    Family(
        "fractional_max_pool{}d", (2, 3), (*_FRACTIONAL, "random_samples"), _fractional, FLOATS, 2
    ),
    Family(
        "fractional_max_pool{}d_backward",
        (2, 3),
        _GRAD + _FRACTIONAL + _INDICES,
        _fractional,
        FLOATS,
    ),
    Family("max_unpool{}d", (2,), _UNPOOL, _unpool, _ALL),
    Family("max_unpool{}d", (3,), (*_UNPOOL, "stride", "padding"), _unpool, _ALL),
)

OPS = {family.pattern.format(rank): (family, rank) for family in FAMILIES for rank in family.ranks}
