"""How a kernel, whatever it computes, runs inside IREE."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

from ..ops.elements import Element
from ..ops.sizes import (
    OWN_SYMBOLS,
    Condition,
    Shape,
    Size,
    all_of,
    minimum,
    provably,
    select,
    substitute,
    symbol,
    symbols_in,
)
from .targets.kernel_tuning import KernelTuning
from .targets.target import Target


class Kernel(ABC):
    """What a plan says of how its kernel is called. Its run-time sizes are numbered symbols."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def reason(self) -> str: ...
    @property
    @abstractmethod
    def operands(self) -> tuple[Element, ...]: ...
    @property
    @abstractmethod
    def results(self) -> tuple[Element, ...]: ...
    @property
    @abstractmethod
    def useful_shares(self) -> Size: ...

    @property
    def scratch_bytes(self) -> Size:
        return 0

    @property
    def can_fail(self) -> bool:
        return False

    @property
    def pays(self) -> bool:
        """Whether it is faster than the plans that are listed after it."""
        return True


_Plan = TypeVar("_Plan", bound=Kernel)


def forced_or_fastest(attempts: Iterable[_Plan | None], forced: str | None) -> _Plan:
    """Of the plans that apply, the one that is `forced`, or else the first that pays."""
    plans = list(filter(None, attempts))
    return next((p for p in plans if p.name == forced), None) or next(p for p in plans if p.pays)


class GridKernel(Kernel):
    """A kernel for a GPU. Each share of its work goes to a workgroup of `threads`."""

    threads: ClassVar[int] = 256
    # Where only run time knows if it `is_narrow`, it holds its code twice, or else requires that.
    may_widen: ClassVar[bool] = True

    @property
    @abstractmethod
    def largest_numbers(self) -> Shape:
        """Bounds on all that a thread counts, such as the elements of each buffer."""

    @property
    def is_narrow(self) -> Condition:
        """Whether it can count in 32 bits, with room for the threads that have no work."""
        numbers = (*self.largest_numbers, self.useful_shares * self.threads)
        return all_of(*(number < 2**31 - 2**24 for number in numbers))


@dataclass(frozen=True)
class DispatchPlan:
    """`sizes` are the values of the kernel's symbols, and each workgroup does one share."""

    kernel: Kernel = field(metadata=OWN_SYMBOLS)
    sizes: Shape
    workgroups: Size
    scratch_bytes: Size
    # Whether the scratch is a tensor, because it is too large for a worker's stack.
    binds_scratch: bool
    # A device launches only so many of the workgroups for each of its workers, unless this is None.
    per_worker: int | None = None

    @property
    def strategy(self) -> str:
        return self.kernel.name

    @property
    def reason(self) -> str:
        return self.kernel.reason


def dispatch_of(kernel: Kernel, sizes: Shape, tuning: KernelTuning) -> DispatchPlan:
    needs = kernel.useful_shares, kernel.scratch_bytes
    shares, scratch_bytes = substitute(needs, dict(enumerate(sizes)))
    binds_scratch = not provably(kernel.scratch_bytes <= tuning.stack_bytes)
    each = kernel.scratch_bytes if isinstance(kernel.scratch_bytes, int) else tuning.typical_scratch
    bounds = tuning.fewest_workgroups, tuning.most_workgroups
    workgroups = minimum(shares, _as_many_as_fit(tuning.all_scratch, each, bounds))
    per_worker = _as_many_as_fit(tuning.worker_scratch, each, tuning.workgroups_per_worker)
    # The host reads the status of every planned workgroup, so then all of them must run.
    limit = None if kernel.can_fail else per_worker
    return DispatchPlan(kernel, sizes, workgroups, scratch_bytes, binds_scratch, limit)


def _as_many_as_fit(room: int, each: int, bounds: tuple[int, int]) -> int:
    """A power of two within the bounds, so that workers get as many each."""
    fitting = min(max(room // max(each, 1), bounds[0]), bounds[1])
    return 1 << fitting.bit_length() - 1


def dispatch_for(kernel: Kernel, target: Target) -> DispatchPlan:
    """For a plan that still has the symbols of the op that it was made for."""
    if isinstance(kernel, GridKernel):
        return dispatch_grid(kernel)
    tuning = target.kernels
    assert tuning
    plan = dispatch_of(*_numbered(kernel), tuning)
    is_small = plan.scratch_bytes <= tuning.typical_scratch
    is_short = all_of(kernel.useful_shares <= tuning.short_shares, is_small)
    return replace(plan, per_worker=1) if provably(is_short) and plan.per_worker else plan


def dispatch_grid(kernel: GridKernel) -> DispatchPlan:
    """The last two sizes are worked out by the host, which spares each thread the trouble."""
    numbered, sizes = _numbered(kernel)
    workgroups = kernel.useful_shares
    sizes += workgroups, select(kernel.is_narrow, 1, 0)
    return DispatchPlan(numbered, sizes, workgroups, scratch_bytes=0, binds_scratch=False)


def _numbered(kernel: Kernel) -> tuple[Kernel, Shape]:
    handles = symbols_in(kernel)
    numbered = substitute(kernel, {handle: symbol(n) for n, handle in enumerate(handles)})
    return numbered, tuple(map(symbol, handles))
