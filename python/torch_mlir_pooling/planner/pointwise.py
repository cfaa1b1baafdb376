"""The kernel for pointwise ops between convolutions, whose channels lie last in memory."""

from dataclasses import dataclass, replace

from ..ops.elements import Element
from ..ops.pointwise import Pointwise
from ..ops.sizes import Size, maximum, product
from .dispatch import Kernel
from .gpu.pointwise import ElementsPlan
from .targets.kernel_tuning import KernelTuning
from .targets.target import Target

# IREE gives a dispatch 32 buffers, and the epilogue needs some.
MOST_PARTS = 16


def pieces_of(pointwise: Pointwise) -> list[Pointwise]:
    """The concatenations to do first, if there are too many parts for one kernel."""
    parts = pointwise.parts
    starts = range(0, len(parts), MOST_PARTS) if len(parts) > MOST_PARTS else ()
    return [replace(pointwise, parts=parts[n : n + MOST_PARTS], epilogue=()) for n in starts]


@dataclass(frozen=True)
class PointwisePlan(Kernel):
    """A unit of work is one position, with all its channels."""

    name = "pointwise"
    reason = "its operands have their channels last"

    pointwise: Pointwise
    tuning: KernelTuning

    @property
    def operands(self) -> tuple[Element, ...]:
        return self.pointwise.operand_elements

    @property
    def results(self) -> tuple[Element, ...]:
        return (self.pointwise.result_element,)

    @property
    def widths(self) -> tuple[int, int]:
        """The lanes of a step along the channels, and of a register."""
        lanes = self.tuning.vector_bits // 32
        return self.tuning.accumulators * lanes, lanes

    @property
    def units(self) -> Size:
        return self.pointwise.batch * product(self.pointwise.lengths)

    @property
    def useful_shares(self) -> Size:
        return maximum(self.units * self.pointwise.channels // self.tuning.elements_per_share, 1)


def plan_pointwise(pointwise: Pointwise, target: Target) -> Kernel:
    return PointwisePlan(pointwise, target.kernels) if target.kernels else ElementsPlan(pointwise)
