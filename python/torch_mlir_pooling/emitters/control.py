"""Loops and branches whose bodies are Python functions."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from torch_mlir import ir
from torch_mlir.dialects import arith, scf

from ..ops.sizes import Condition, Size, symbol
from .indexing import index, indices

State: TypeAlias = Sequence[ir.Value]


def fold(
    start: Size, stop: Size, initial: State, body: Callable[[Size, State], State], step: Size = 1
) -> State:
    """Carry a state through `range(start, stop, step)`."""
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        trips = range(start, stop, step)
        if len(trips) <= 1:
            return body(start, initial) if trips else initial
    loop = scf.ForOp(*indices([start, stop, step]), list(initial))
    with ir.InsertionPoint(loop.body):
        scf.YieldOp(list(body(symbol(loop.induction_variable), list(loop.inner_iter_args))))
    return list(loop.results)


def fold_while(
    goes_on: Callable[..., ir.Value], initial: State, body: Callable[..., State]
) -> State:
    """Each of the two functions takes the state's values."""
    types = [value.type for value in initial]
    loop = scf.WhileOp(types, list(initial))
    with ir.InsertionPoint(test := loop.before.blocks.append(*types)):
        scf.condition(goes_on(*test.arguments), list(test.arguments))
    with ir.InsertionPoint(step := loop.after.blocks.append(*types)):
        scf.yield_(list(body(*step.arguments)))
    return list(loop.results)


def repeat(start: Size, stop: Size, body: Callable[[Size], None], step: Size = 1) -> None:
    def stateless(position: Size, state: State) -> State:
        body(position)
        return state

    fold(start, stop, (), stateless, step)


def branch(
    condition: Condition, then: Callable[[], None], otherwise: Callable[[], None] = lambda: None
) -> None:
    def stateless(body: Callable[[], None]) -> State:
        body()
        return ()

    either(condition, (), lambda: stateless(then), lambda: stateless(otherwise))


def either(
    condition: Condition, like: State, then: Callable[[], State], otherwise: Callable[[], State]
) -> State:
    """One of two states whose types are those of `like`. Unlike `choose`, this branches."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    choice = scf.IfOp(index(condition), [value.type for value in like], has_else=True)
    for block, body in ((choice.then_block, then), (choice.else_block, otherwise)):
        with ir.InsertionPoint(block):
            scf.YieldOp(list(body()))
    return list(choice.results)


def update_if(condition: Condition, state: State, update: Callable[[], State]) -> State:
    return either(condition, state, update, lambda: state)


def choose(condition: Condition, if_true: State, if_false: State) -> State:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    flag = index(condition)
    return [arith.select(flag, yes, no) for yes, no in zip(if_true, if_false, strict=True)]
