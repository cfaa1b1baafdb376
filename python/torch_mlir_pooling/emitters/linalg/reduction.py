"""The work of one stage of a plan, whichever form it is emitted in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...ops.axes import Axis
from ...ops.elements import Element
from ...ops.sizes import Shape
from ...planner.linalg.stages import Stage
from ..control import State
from ..reducers import Reducer
from .generic import Affine
from .tensors import Order, Tensor


@dataclass(frozen=True)
class Reduction:
    """A stage, bound to the tensors that it reads.

    The first stage reads the pooling's source, and the last leaves its results. Between stages
    there is one tensor for each of the reducer's accumulators.
    """

    stage: Stage
    reducer: Reducer
    sources: Sequence[Tensor]
    # The memory order of the tensors that the stage leaves.
    order: Order
    # Makes the state of one tap from the sources' elements there, its position, and the position
    # of the result that it counts towards.
    lift: Callable[[State, Shape, Shape], State]
    is_first: bool
    is_last: bool

    @property
    def axes(self) -> dict[int, Axis]:
        """The stage's windows, keyed by the logical dimension that each lies along."""
        batch = len(self.reducer.pooling.batch)
        return {batch + number: axis for number, axis in self.stage.axes.items()}

    @property
    def shape(self) -> Shape:
        return self.moved(self.sources[0].shape, [axis.outputs for axis in self.axes.values()])

    @property
    def elements(self) -> Sequence[Element]:
        return self.reducer.pooling.result_elements if self.is_last else self.reducer.accumulators

    def moved(self, point: Sequence[Affine], along_axes: Sequence[Affine]) -> Shape:
        """`point` with other coordinates on this stage's axes."""
        changed = dict(zip(self.axes, along_axes, strict=True))
        return tuple(changed.get(dimension, at) for dimension, at in enumerate(point))

    def leave(self, state: State, point: Shape) -> State:
        """What the stage stores at `point` once the window there is reduced to `state`."""
        return self.reducer.finish(state, point) if self.is_last else state
