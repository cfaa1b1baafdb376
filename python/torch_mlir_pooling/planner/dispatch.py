"""How a kernel, whatever it computes, runs inside IREE."""

from dataclasses import dataclass, field
from typing import Protocol

from ..ops.elements import Element
from ..ops.sizes import OWN_SYMBOLS, Shape, Size, minimum, provably, substitute, symbol, symbols_in
from .targets.kernel_tuning import KernelTuning


class Kernel(Protocol):
    """What a plan says of how its kernel is called. Its run-time sizes are numbered symbols."""

    @property
    def name(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def operands(self) -> tuple[Element, ...]: ...
    @property
    def results(self) -> tuple[Element, ...]: ...
    @property
    def scratch_bytes(self) -> Size: ...
    @property
    def useful_shares(self) -> Size: ...
    @property
    def can_fail(self) -> bool: ...


@dataclass(frozen=True)
class DispatchPlan:
    """`sizes` are the values of the kernel's symbols, and each workgroup does one share."""

    kernel: Kernel = field(metadata=OWN_SYMBOLS)
    sizes: Shape
    workgroups: Size
    scratch_bytes: Size
    # Whether the scratch is a tensor, because it is too large for a worker's stack.
    binds_scratch: bool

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
    workgroups = minimum(shares, tuning.most_workgroups)
    return DispatchPlan(kernel, sizes, workgroups, scratch_bytes, binds_scratch)


def dispatch_numbering(kernel: Kernel, tuning: KernelTuning) -> DispatchPlan:
    """For a plan that still has the symbols of the op that it was made for."""
    handles = symbols_in(kernel)
    numbered = substitute(kernel, {handle: symbol(n) for n, handle in enumerate(handles)})
    return dispatch_of(numbered, tuple(map(symbol, handles)), tuning)
