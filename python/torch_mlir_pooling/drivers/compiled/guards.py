"""What export assumed about dynamic sizes, as the expressions of `calling.expressions`.

PyTorch keeps these assumptions in three places: the inputs' symbolic sizes with their ranges, the
Python text of its guards, which alone survives saving, and the environment of its symbols.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from ...backends.calling.expressions import OPERATIONS, Expression
from ...errors import InputError
from ...importers.pytorch.flat_program import FlatProgram
from ...importers.pytorch.fx_graphs import graph_modules, pooling_name
from ...importers.pytorch.symbolic_sizes import unsqueezed_sizes
from ...torch_internals import PythonPrinter, guard_texts, pytree

_OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
# Compiled code takes any layout, so a guard on an example's does not apply.
_ABOUT_LAYOUT = re.compile(r"\.(stride\(|storage_offset\(|_base\b)|IsNonOverlappingAndDense")


def guards_of(
    program: ExportedProgram, flat: FlatProgram, names: Sequence[str], fixes_ranks: bool
) -> list[Expression]:
    """The guards on the inputs of `flat`, which was made from `program`, by their names.

    If the trace `fixes_ranks`, they refuse a size of 1 that a squeeze would drop.
    """
    sizes = list(_dynamic_sizes([node.meta.get("val") for node in flat.inputs]))
    symbols = _symbols_in(sizes)
    reader = _Reader({str(symbol): value for symbol, value in symbols.items()}, names)
    guards: list[Expression] = []

    def readable(expressions: Iterable[Any]) -> list[Expression]:
        return [reader.from_sympy(e) for e in expressions if e.free_symbols <= symbols.keys()]

    for place, size in sizes:
        guards += [["==", place, value] for value in readable([size.node.expr])]
        guards += _range_guards(place, program.range_constraints.get(size.node.expr))
    guards += [reader.from_text(t) for t in guard_texts(program) if not _ABOUT_LAYOUT.search(t)]
    for environment in filter(None, {size.node.shape_env for _, size in sizes}):
        conditions = [environment.replace(guard.expr) for guard in environment.guards]
        guards += readable(c for c in conditions if c.free_symbols and not _is_only_for_strides(c))
    kept = unsqueezed_sizes(program.graph) if fixes_ranks else ()
    guards += [["!=", size, 1] for size in readable(size.node.expr for size in kept)]
    # A pool checks that its input holds a window, and says more than the guard could.
    needless = {str([">=", size, 1]) for size in readable(_pooled_sizes(flat.module))}
    distinct = {str(part): part for guard in guards for part in _conjuncts(guard)}
    return [guard for text, guard in distinct.items() if text not in needless]


def excludes_unit_size(guard: Expression) -> bool:
    """Whether a guard says just that some size is not 0, or not 1.

    PyTorch makes such guards on its own when it works out the strides of an op's result.
    """
    match guard:
        case ["!=", ["%", *_], _]:
            return False
        case ["or", *parts]:
            return all(map(excludes_unit_size, parts))
        case [">" | "!=", _, 0 | 1] | ["<" | "!=", 0 | 1, _]:
            return True
    return False


def _pooled_sizes(root: GraphModule) -> Iterator[Any]:
    for graph in (module.graph for module in graph_modules(root)):
        pools = (node for node in graph.nodes if pooling_name(node.target))
        for _, size in _dynamic_sizes(pytree.tree_leaves([n.meta.get("val") for n in pools])):
            # A bare symbol is a size that the pool passes on unchecked, such as the batch.
            if not size.node.expr.is_Symbol:
                yield size.node.expr


def _conjuncts(guard: Expression) -> Iterator[Expression]:
    """The separate conditions in a guard, less those that always hold."""
    match guard:
        case ["and", *parts]:
            for part in parts:
                yield from _conjuncts(part)
        case ["==", left, right] if left == right:
            pass
        case _:
            yield guard


def _dynamic_sizes(examples: Sequence[Any]) -> Iterator[tuple[Expression, torch.SymInt]]:
    for position, example in enumerate(examples):
        if isinstance(example, torch.SymInt):
            yield ["value", position], example
        elif isinstance(example, torch.Tensor):
            for dimension, size in enumerate(example.shape):
                if isinstance(size, torch.SymInt):
                    yield ["size", position, dimension], size


def _symbols_in(sizes: Sequence[tuple[Expression, torch.SymInt]]) -> dict[Any, Expression]:
    """Each symbol in terms of the first size that is the symbol, or else is `a * symbol + b`."""
    symbols: dict[Any, Expression] = {}
    for place, size in sorted(sizes, key=lambda pair: not pair[1].node.expr.is_Symbol):
        offset, term = size.node.expr.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if symbol.is_Symbol:
            value = ["-", place, int(offset)] if offset else place
            symbols.setdefault(symbol, value if factor == 1 else ["//", value, int(factor)])
    return symbols


def _range_guards(place: Expression, limits: Any) -> Iterator[Expression]:
    # Export assumes 2 or more while it traces, but its programs also take 0 and 1.
    if limits is not None and limits.lower > 2:
        yield [">=", place, int(limits.lower)]
    if limits is not None and limits.upper.is_Integer:
        yield ["<=", place, int(limits.upper)]


def _is_only_for_strides(condition: Any) -> bool:
    """Decomposing a program asks whether each size is 1 to work out strides, which the IR lacks.

    Where the model itself asks that, the guard is in the program's text too.
    """
    is_not_one = getattr(condition, "rel_op", None) == "!=" and 1 in condition.args
    return is_not_one or bool(_ABOUT_LAYOUT.search(str(condition)))


class _Reader:
    """Parses the Python text of a guard. It never runs it, since the text may come from a file."""

    def __init__(self, symbols: Mapping[str, Expression], names: Sequence[str]) -> None:
        self._symbols = symbols
        self._inputs = {_words(name): position for position, name in enumerate(names)}

    def from_sympy(self, expression: Any) -> Expression:
        return self.from_text(PythonPrinter().doprint(expression))

    def from_text(self, text: str) -> Expression:
        try:
            return self._read(ast.parse(text, mode="eval").body)
        except (KeyError, SyntaxError, RecursionError):
            raise InputError(
                f"the program has the guard {text!r}, which cannot be checked: export it with "
                "static sizes there"
            ) from None

    def _read(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name):
                return self._symbols[name]
            case ast.UnaryOp(ast.USub(), operand):
                value = self._read(operand)
                return ["-", 0, value] if isinstance(value, list) else -value
            case ast.UnaryOp(operator, operand):
                return self._apply(_OPERATORS[type(operator)], operand)
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                return self._apply(_OPERATORS[type(operation)], left, right)
            case ast.BoolOp(connective, operands):
                return self._apply(_OPERATORS[type(connective)], *operands)
            case ast.IfExp(condition, then, otherwise):
                return self._apply("if", condition, then, otherwise)
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), operands):
                return self._apply(name.removeprefix("_").removeprefix("sym_"), *operands)
            case ast.Subscript(ast.Call(ast.Attribute(source, "size")), ast.Constant(int(axis))):
                return ["size", self._position(source), axis]
        return ["value", self._position(node)]

    def _apply(self, name: str, *operands: ast.expr) -> Expression:
        if name not in OPERATIONS:
            raise KeyError(name)
        return [name, *map(self._read, operands)]

    def _position(self, source: ast.expr) -> int:
        """The input that a path such as `L['pair'][0]` leads to."""
        path = _words(ast.unparse(source)).removeprefix("L_")
        if flat := re.fullmatch(r"flat_args_(\d+)", path):
            return int(flat[1])
        # An argument that went to `**named` has the name of that dictionary before its own.
        return self._inputs[path if path in self._inputs else path.partition("_")[2]]


def _words(path: str) -> str:
    """One spelling for what PyTorch writes as `rest[0]`, `rest_0` or `['rest'][0]`."""
    return "_".join(re.findall(r"\w+", path))
