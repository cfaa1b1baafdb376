"""The kernels for norms. Each takes its sums, and the sums of squares, in f64 and in one read."""

from dataclasses import dataclass

from ..ops.elements import Element
from ..ops.epilogue import elements_read
from ..ops.normalization import Normalization
from ..ops.sizes import Shape, Size, ceil_div, maximum, minimum, product
from .dispatch import Kernel
from .targets.kernel_tuning import KernelTuning

# With channels last, threads share an item in at most so many bands, of about so many positions.
_MOST_BANDS, _BAND_POSITIONS = 16, 512


@dataclass(frozen=True)
class _NormPlan(Kernel):
    norm: Normalization
    tuning: KernelTuning

    @property
    def lanes(self) -> int:
        return self.tuning.vector_bits // 32

    @property
    def operands(self) -> tuple[Element, ...]:
        return (self.norm.source_element, *elements_read(self.norm.epilogue))

    @property
    def results(self) -> tuple[Element, ...]:
        return (self.norm.result_element,)

    @property
    def parts(self) -> Size:
        """The units of work in one batch item."""
        return minimum(ceil_div(self.norm.positions, _BAND_POSITIONS), _MOST_BANDS)

    @property
    def units(self) -> Size:
        return self.norm.batch * self.parts

    @property
    def useful_shares(self) -> Size:
        shares = product(self.norm.source_shape) // self.tuning.elements_per_share
        return maximum(minimum(shares, self.units), 1)


@dataclass(frozen=True)
class RunNormPlan(_NormPlan):
    """A unit of work is all that shares a mean, which is one run of memory."""

    name = "norm"
    reason = "what shares a mean lies together, and is read again from the cache"

    @property
    def parts(self) -> Size:
        return self.norm.groups or self.norm.positions


@dataclass(frozen=True)
class MomentsPlan(_NormPlan):
    """The sums for a `BandNormPlan`, by item, band, power and channel."""

    name = "moments"
    reason = "a norm needs them"

    @property
    def operands(self) -> tuple[Element, ...]:
        return (self.norm.source_element,)

    @property
    def results(self) -> tuple[Element, ...]:
        # These are the bits of f64, which IREE would demote unless told not to.
        return (Element.I64,)

    @property
    def result_shape(self) -> Shape:
        return (self.units * 2 * self.norm.channels,)


@dataclass(frozen=True)
class BandNormPlan(_NormPlan):
    """For groups whose channels lie last. A unit of work is a band of one item's positions."""

    name = "group-norm"
    reason = "its channels stay last, so the means take a pass of their own"

    @property
    def operands(self) -> tuple[Element, ...]:
        return (*super().operands, Element.I64)

    @property
    def scratch_bytes(self) -> Size:
        """A mean and a factor for each channel."""
        return 2 * 4 * self.norm.channels


def plan_norm(norm: Normalization, tuning: KernelTuning) -> RunNormPlan | BandNormPlan:
    return (BandNormPlan if norm.groups and norm.is_channels_last else RunNormPlan)(norm, tuning)
