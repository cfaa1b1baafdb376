"""Which native kernel to emit for a problem."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...description.axes import Adaptive, Sliding
from ...description.elements import Element
from ...description.pooling import Max, Scatter, most_taps
from ...description.sizes import Shape, Size, ceil_div, is_constant, maximum, product, provably
from ...errors import InputError
from .plane_shuffles import plane_steps
from .problem import Problem
from .row_shuffles import Chunking, Steps, plan_chunks

# The most scratch that one thread takes, whatever the shapes.
LINE_BYTES = 256 * 1024
SCATTER_BYTES = 1024 * 1024
# Of the sixteen vector registers that every target has, accumulators may take this many.
REGISTERS = 8
_BAND_ROWS = 72
# The most registers that a plane may fill, and the most shuffles that pool it, in straight code.
_PLANE_REGISTERS = 40
_PLANE_SHUFFLES = 300
# A plane smaller than this is never shared between threads, which keeps its loops' bounds constant.
_SMALL_PLANE = 8192


@dataclass(frozen=True)
class Plan:
    """`grid` is the extents of the loops within a plane. Threads share the planes and, unless it is
    None, the loop `split` too. `lanes` is the number of accumulators in a register."""

    kernel: str
    reason: str
    lanes: int
    grid: Shape
    split: int | None
    block: int = 0
    chunking: Chunking | None = None
    steps: Steps = ()
    scratch_bytes: int = 0

    @property
    def units_per_plane(self) -> Size:
        return 1 if self.split is None else self.grid[self.split]


@dataclass(frozen=True)
class _Setting:
    problem: Problem
    accumulator: Element
    lanes: int

    @property
    def registers(self) -> int:
        return REGISTERS // 2 if self.problem.pooling.has_indices else REGISTERS

    @property
    def result_extents(self) -> Shape:
        return self.problem.pooling.result_shape[1:]

    def plan(self, kernel: str, reason: str, grid: Shape, **details: object) -> Plan:
        pooling = self.problem.pooling
        is_small = provably(product(pooling.lengths) * self.problem.channels < _SMALL_PLANE)
        split = None if is_small else next((n for n, size in enumerate(grid) if size != 1), None)
        return Plan(kernel, reason, self.lanes, grid, split, **details)  # type: ignore[arg-type]


def _planes(setting: _Setting) -> Plan | None:
    pooling = setting.problem.pooling
    axes, average = pooling.gathering_axes, pooling.average
    if setting.problem.channels != 1 or pooling.has_indices:
        return None
    if not is_constant((pooling.axes, average)) or 0 in (*pooling.lengths, *pooling.outputs):
        return None
    # No step's result is larger than this.
    largest = product(maximum(axis.length, axis.outputs) for axis in axes)
    assert isinstance(largest, int)
    registers = -(-largest // setting.lanes)
    shuffles = registers * sum(axis.most_taps or 0 for axis in axes)
    if registers > _PLANE_REGISTERS or shuffles > _PLANE_SHUFFLES:
        return None
    steps = plane_steps(axes, isinstance(pooling.operation, Max))
    return setting.plan("planes", "a few registers hold the whole plane", (), steps=steps)


def _rows(setting: _Setting) -> Plan | None:
    pooling = setting.problem.pooling
    axis = pooling.gathering_axes[-1]
    if setting.problem.channels != 1 or pooling.axes[-1].covers:
        return None
    if pooling.has_indices and any(other.may_be_empty for other in pooling.axes):
        return None
    chunking = plan_chunks(
        axis, setting.lanes, setting.registers, isinstance(pooling.operation, Max)
    )
    if chunking is None:
        return None
    return setting.plan(
        "rows",
        "a few registers hold the windows of a block of the row",
        (*setting.result_extents[:-1], chunking.chunks),
        chunking=chunking,
    )


def _bands(setting: _Setting) -> Plan | None:
    pooling, rows = setting.problem.pooling, _rows(setting)
    if rows is None or rows.chunking is None or len(pooling.axes) < 2 or pooling.has_indices:
        return None
    axis = pooling.gathering_axes[-2]
    # A bound on the source rows of n result rows is n * advance + taps.
    advance = axis.stride if isinstance(axis, Sliding) else 1
    if isinstance(axis, Adaptive) and not provably(axis.length <= axis.outputs):
        return None
    if pooling.axes[-2].dilation != 1 or axis.most_taps is None or not isinstance(advance, int):
        return None
    band = (_BAND_ROWS - axis.most_taps) // advance
    if band * advance < axis.most_taps:
        return None
    row_bytes = REGISTERS * setting.lanes * setting.accumulator.bits // 8
    return setting.plan(
        "bands",
        "many windows share each source row, which is pooled once",
        (*setting.result_extents[:-2], ceil_div(axis.outputs, band), rows.chunking.chunks),
        block=band,
        chunking=rows.chunking,
        scratch_bytes=_BAND_ROWS * row_bytes,
    )


def _lines(setting: _Setting) -> Plan | None:
    pooling, channels = setting.problem.pooling, setting.problem.channels
    axis = pooling.axes[-1]
    if pooling.is_backward or pooling.has_indices or not isinstance(axis, Sliding) or axis.covers:
        return None
    match axis.span, axis.stride, channels:
        case int(span), int(stride), int(width) if span > stride and (width > 1 or stride <= 8):
            pass
        case _:
            return None
    # The line, and its partial windows, each with room to read a block past the end.
    positions = LINE_BYTES // (2 * width * setting.accumulator.bits // 8)
    slack = 2 * REGISTERS * setting.lanes if width == 1 else 0
    # A band that fits the first-level cache is faster, unless most of it is overlap.
    wanted = max(positions // 16, 8 * span)
    band = (min(positions - slack, wanted) - span) // stride + 1
    if band * stride < span:
        return None
    return setting.plan(
        "lines",
        "overlapping windows share a line of partial results",
        (*setting.result_extents[:-1], ceil_div(axis.outputs, band)),
        block=band,
        scratch_bytes=LINE_BYTES,
    )


def _spans(setting: _Setting) -> Plan | None:
    pooling = setting.problem.pooling
    if pooling.is_backward or pooling.has_indices:
        return None
    if setting.problem.channels != 1 or pooling.axes[-1].dilation != 1:
        return None
    reason = "each window's rows are contiguous, and read as whole vectors"
    return setting.plan("spans", reason, setting.result_extents)


def _fills(setting: _Setting) -> Plan | None:
    pooling = setting.problem.pooling
    axis = pooling.axes[-1]
    tiles = isinstance(axis, Sliding) and provably(axis.overrun >= 0) and axis.span == axis.stride
    if not (pooling.is_backward and setting.problem.channels == 1 and axis.dilation == 1):
        return None
    if not (isinstance(axis, Adaptive) or axis.covers or tiles) or axis.may_be_empty:
        return None
    reason = "each window's share fills a stretch of the row"
    return setting.plan("fills", reason, setting.result_extents[:-1])


def _channels(setting: _Setting) -> Plan | None:
    channels = setting.problem.channels
    if channels == 1:
        return None
    block = setting.lanes * setting.registers
    grid = (*setting.result_extents, ceil_div(channels, block))
    return setting.plan("channels", "the channels are contiguous", grid, block=block)


def _scalar(setting: _Setting) -> Plan:
    elements = product(setting.result_extents) * setting.problem.channels
    return Plan("scalar", "no vector kernel applies", setting.lanes, (elements,), 0)


def _scatter(setting: _Setting) -> Plan:
    """A channel's sums need one thread. Half types add up in scratch, a band at a time."""
    pooling, channels = setting.problem.pooling, setting.problem.channels
    block = 1 if channels == 1 else 64 * 8 // pooling.element.bits
    in_scratch = pooling.element.widened is not pooling.element
    return Plan(
        "scatter",
        "the indices may point anywhere",
        setting.lanes,
        (maximum(ceil_div(channels, block), 1),),
        0,
        block=block,
        scratch_bytes=SCATTER_BYTES * in_scratch,
    )


KERNELS: dict[str, Callable[[_Setting], Plan | None]] = {
    "planes": _planes,
    "bands": _bands,
    "rows": _rows,
    "lines": _lines,
    "spans": _spans,
    "fills": _fills,
    "channels": _channels,
    "scalar": _scalar,
}


def check_strategy(strategy: str | None) -> None:
    if strategy is not None and strategy not in KERNELS:
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(KERNELS)}")


def plan(
    problem: Problem, accumulator: Element, vector_bits: int, forced: str | None = None
) -> Plan:
    """The first kernel that applies, trying `forced` and then the fastest."""
    pooling = problem.pooling
    widest = max(accumulator.bits, 32) if pooling.has_indices else accumulator.bits
    setting = _Setting(problem, accumulator, vector_bits // widest)
    if isinstance(pooling.operation, Scatter):
        return _scatter(setting)
    # No vector unit divides 64-bit integers.
    if pooling.is_fractional or (pooling.element is Element.I64 and pooling.operation != Max()):
        return _scalar(setting)
    names = [forced] if forced else []
    names += [name for name in KERNELS if _is_worthwhile(name, setting)]
    return next(found for name in names if (found := KERNELS[name](setting)))


def _is_worthwhile(kernel: str, setting: _Setting) -> bool:
    """Whether a kernel beats those after it, where it applies."""
    pooling = setting.problem.pooling
    axis = pooling.axes[-1]
    taps = axis.most_taps or math.inf
    disjoint = not isinstance(axis, Sliding) or provably(axis.span <= axis.stride)
    if kernel == "planes":
        # A row that fills a register and whose windows share nothing gains nothing from packing.
        is_tiled = isinstance(axis, Sliding) and disjoint and provably(axis.length >= setting.lanes)
        return not (is_tiled or axis.covers)
    if kernel == "bands":
        if len(pooling.axes) < 2 or not _is_worthwhile("rows", setting):
            return False
        shared = pooling.axes[-2]
        is_dense = isinstance(shared, Sliding) and shared.stride == 1 and shared.kernel != 1
        return pooling.is_backward or (is_dense and most_taps(pooling.axes[:-1]) > 6)
    if kernel == "rows" and not pooling.is_backward and not pooling.has_indices:
        # Shuffles cost by the lane loaded, and a span by the window.
        return not (disjoint and taps >= setting.lanes and axis.dilation == 1)
    if kernel == "lines" and setting.problem.channels != 1:
        return isinstance(axis, Sliding) and most_taps(pooling.axes) > 4
    return True
