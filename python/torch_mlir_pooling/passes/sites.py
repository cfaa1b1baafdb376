"""The place where one group's code goes, with all that its emitter needs to know."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from ..emitters.checks import check_rules
from ..emitters.iree.dispatch import emit_dispatch
from ..emitters.linalg.generic import laid_out
from ..emitters.linalg.tensors import Order, Tensor, channels_last, physical
from ..ops.elements import Element
from ..ops.epilogue import Epilogue, Spread, operands_of
from ..ops.rules import Rule
from ..ops.sizes import Expr, Shape
from ..planner.dispatch import GridKernel, Kernel, dispatch_for
from ..report import Entry, entry_for
from .bridge import Bridge, message_start
from .groups import Group
from .job import Job
from .mlir.diagnostics import location_text
from .mlir.torch_values import name_of

Description = TypeVar("Description")
Results: TypeAlias = list[tuple[Tensor, Element]]


@dataclass(frozen=True)
class Site(Generic[Description]):
    job: Job
    group: Group[Description]
    bridge: Bridge

    @property
    def result_order(self) -> Order:
        result = self.group.results[0]
        layout = self.job.layouts.get(result.value)
        return tuple(physical(result.order, layout)) if layout else result.order

    def step_operands(self, steps: Epilogue, shape: Shape) -> list[Tensor]:
        """What the steps read, with the channels last."""
        group, tensors = self.group, []
        for operand in operands_of(steps):
            if operand.number in group.tables:
                tensors.append(Tensor.constant(group.tables[operand.number]))
                continue
            by_plane = (*shape[:2], *[1] * len(shape[2:]))
            sizes = shape if operand.spread is Spread.ELEMENTS else by_plane
            tensor = self.bridge.operand(group.tensors[operand.number], sizes)
            tensors.append(laid_out(tensor, channels_last(len(shape))))
        return tensors

    def run(self, kernel: Kernel, operands: Sequence[Tensor], shape: Shape, order: Order) -> Tensor:
        """The one result of a kernel."""
        if (
            isinstance(kernel, GridKernel)
            and not kernel.may_widen
            and isinstance(kernel.is_narrow, Expr)
        ):
            limit = "on a GPU, a dynamic input or result may have at most 2 billion elements"
            check_rules([Rule(kernel.is_narrow, limit)], message_start(self.group.op))
        return emit_dispatch(dispatch_for(kernel, self.job.target), operands, shape, order)[0]

    def entry(self: "Site[Any]", strategy: str, reason: str, forced: str | None = None) -> Entry:
        op, neighbours = self.group.op, self.group.before + self.group.after
        about = name_of(op), location_text(op.location), self.group.description
        return entry_for(*about, strategy, reason, list(map(name_of, neighbours)), forced)
