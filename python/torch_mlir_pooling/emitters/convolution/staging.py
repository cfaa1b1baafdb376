"""Copying the source of a box into scratch: padded, channels last, and ready to be multiplied."""

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.sizes import Shape, Size, all_of, flatten, maximum, minimum, product
from ...planner.convolution.staged import StagedPlan
from ..arithmetic import constant, convert, lanes_of
from ..control import branch, repeat
from ..indexing import let
from ..kernels.memory import Buffer, cover
from ..kernels.registers import gather
from .boxes import Unit, each_point, offset_of, settled

# So many channels that lie apart are brought together in registers.
_MOST_INTERLEAVED = 4


def stage(plan: StagedPlan, unit: Unit, source: Buffer, into: Buffer) -> None:
    box, first_channel = unit.box, let(plan.first_channel(unit.group))
    lengths = [axis.window.length for axis in plan.axes]
    slots = [let(axis.slots(count)) for axis, count in zip(plan.axes, box.counts, strict=True)]
    all_channels, area = plan.groups * plan.channels, product(lengths)
    if plan.source_is_channels_last:
        source += box.item * area * all_channels + first_channel
        pitch = all_channels
    else:
        source += (box.item * all_channels + first_channel) * area
        pitch = 1

    def row(point: Shape) -> None:
        outer = list(zip(plan.axes, box.origin, point, strict=False))
        at = [let(axis.source_of(origin, slot)) for axis, origin, slot in outer]
        pairs = zip(at, plan.axes, strict=False)
        checks = (all_of(n >= 0, n < axis.window.length) for n, axis in pairs if axis.is_padded)
        staged = into + offset_of(point, plan.pitches)
        branch(
            all_of(*checks),
            lambda: _stage_row(
                plan, box.origin[-1], slots[-1], source + flatten((*at, 0), lengths) * pitch, staged
            ),
            lambda: _pad(plan, staged, slots[-1]),
        )

    each_point(slots[:-1], row)


def _stage_row(plan: StagedPlan, origin: Size, slots: Size, source: Buffer, into: Buffer) -> None:
    axis, channels = plan.axes[-1], plan.staged_channels

    def copy(slot: Size, count: Size) -> None:
        _copy(plan, source, let(axis.source_of(origin, slot)), count, into + slot * channels)

    def one_slot(slot: Size) -> None:
        at = axis.source_of(origin, slot)
        is_real = not axis.is_padded or all_of(at >= 0, at < axis.window.length)
        branch(is_real, lambda: copy(slot, 1), lambda: _pad(plan, into + slot * channels, 1))

    if axis.by_tap:
        repeat(0, slots, one_slot)
    elif axis.is_padded:
        start = axis.source_of(origin, 0)
        first = let(minimum(maximum(-start, 0), slots))
        stop = let(maximum(minimum(axis.window.length - start, slots), first))
        _pad(plan, into, first)
        _pad(plan, into + stop * channels, slots - stop)
        copy(first, settled(stop - first))
    else:
        copy(0, settled(slots))


def _copy(plan: StagedPlan, row: Buffer, first: Size, count: Size, into: Buffer) -> None:
    """Stage `count` consecutive positions of a source row."""
    channels, all_channels = plan.staged_channels, plan.groups * plan.channels

    def run(source: Buffer, target: Buffer, length: Size) -> None:
        def vector(at: Size, lanes: int | None) -> None:
            (target + at).store(_staged(plan, (source + at).load(lanes)))

        cover(length, _widths(plan), vector)

    def one_channel(channel: Size) -> None:
        source = row + (channel * product(axis.window.length for axis in plan.axes) + first)
        target = into + channel
        repeat(
            0, count, lambda n: (target + n * channels).store(_staged(plan, (source + n).load()))
        )

    def interleaved(at: Size, lanes: int | None) -> None:
        area = product(axis.window.length for axis in plan.axes)
        rows = [_staged(plan, (row + (n * area + first + at)).load(lanes)) for n in range(channels)]
        order = [n * (lanes or 1) + k for k in range(lanes or 0) for n in range(channels)]
        for n in range(channels):
            value = gather(rows, order[n * lanes : (n + 1) * lanes]) if lanes else rows[n]
            (into + (at * channels + n * (lanes or 1))).store(value)

    if not plan.source_is_channels_last and channels <= _MOST_INTERLEAVED:
        cover(count, [plan.tile.lanes], interleaved)
    elif not plan.source_is_channels_last:
        repeat(0, channels, one_channel)
    elif channels == all_channels:
        run(row + first * channels, into, count * channels)
    else:
        repeat(
            0, count, lambda n: run(row + (first + n) * all_channels, into + n * channels, channels)
        )


def _pad(plan: StagedPlan, into: Buffer, slots: Size) -> None:
    padding = constant(plan.products.padding, into.element)
    into.fill(slots * plan.staged_channels, padding, _widths(plan)[1:])


def _widths(plan: StagedPlan) -> tuple[int, int]:
    register = plan.tile.lanes * plan.products.depth
    return 4 * register, register


def _staged(plan: StagedPlan, value: ir.Value) -> ir.Value:
    staged, shift = plan.products.staged, plan.products.shift
    if plan.source.is_float:
        return convert(value, plan.source, staged)
    whole = Element.I32 if staged.is_float else staged
    value = convert(value, plan.source, whole)
    value = arith.subi(value, constant(shift, whole, lanes_of(value))) if shift else value
    return convert(value, whole, staged)
