"""The pass that finds every group, before any is emitted."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from torch_mlir import ir

from ..errors import InvalidPoolingError, PoolingError, UnsupportedPoolingError
from ..ops.pooling import Pooling
from ..planner.linalg.strategies import STRATEGIES
from ..planner.pooling import check_strategy, strategy_names
from ..report import Entry
from .convolution.kernel_groups import kernel_group
from .convolution.matrix_products import MATRIX_PRODUCTS, matrix_group
from .foreign_domains import doubt_about_domain
from .fusion.attention_groups import PRODUCTS, attention_group
from .fusion.norm_groups import norm_group
from .fusion.norm_patterns import find_norms
from .fusion.pointwise_groups import pointwise_group
from .fusion.row_groups import row_groups
from .groups import Group
from .job import Job
from .layout import carries_layout
from .mlir.context import load_dialects
from .mlir.diagnostics import Diagnostic, location_text
from .mlir.mutations import Writes
from .mlir.torch_values import name_of
from .mlir.traversal import find_ops
from .onnx_loops import convert_loops_round
from .pooling.fusion import steps_before_pools
from .pooling.recognition import is_pooling, recognise
from .pooling.widening import Widener
from .selection import SELECTIONS, selection_group
from .stretches import STRETCH


def check_pooling(job: Job) -> None:
    """Complain of each pooling op that cannot be lowered. An error leaves the IR untouched."""
    check_strategy(job.strategy, strategy_names(job.target))
    load_dialects(job.root.context)
    writes = Writes(job.root)
    errors: list[PoolingError] = []

    def complain(op: ir.Operation, kind: type[PoolingError], message: str) -> None:
        is_error = job.strict or issubclass(kind, InvalidPoolingError)
        diagnostic = Diagnostic(
            "error" if is_error else "remark", location_text(op.location), message
        )
        job.complain(diagnostic, op.location)
        errors.extend([kind(str(diagnostic))] if is_error else ())

    for op in find_ops(job.root, is_pooling) if job.lowers_pooling else ():
        if doubt := doubt_about_domain(op):
            complain(op, UnsupportedPoolingError, doubt)
        try:
            recognise(op, writes)
        except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
            complain(op, type(refusal), refusal.about(name_of(op)))
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))


def find_groups(job: Job) -> None:
    pools = find_ops(job.root, lambda op: _is_pool(job, op))
    convert_loops_round([*pools, *find_ops(job.root, job.rewrites_convolution)])
    search = _Search(job)
    for op in find_ops(job.root, lambda op: op.name.startswith("torch.") or _is_pool(job, op)):
        matches = (match(search, op) for is_for, match in _MATCHERS if is_for(job, op))
        if group := next(filter(None, matches), None):
            search.add(group)
        elif name_of(op) == STRETCH and op.operands[0] in search.carried:
            search.carried.add(op.result)
    if _has_layer_kernels(job):
        job.groups += list(row_groups(job.root, job.groups, search.carried, search.taken))


class _Search:
    """What the matchers know of the groups that come before the op at hand."""

    def __init__(self, job: Job) -> None:
        self.job, self.writes = job, Writes(job.root)
        # An op is folded into at most one group that comes before it.
        self.taken = set(self.writes.unfoldable)
        # A norm is known by its last op, so its others must be kept from earlier groups.
        norms = find_norms(job.root) if _has_layer_kernels(job) else ()
        self.norms = {n.last: n for n in norms if self.taken.isdisjoint((n.last, *n.mean.ops))}
        self.taken.update(op for n in self.norms.values() for op in (n.last, *n.mean.ops))
        has_kernels = job.target.has_kernels and job.strategy not in STRATEGIES
        fuses_pools = has_kernels and job.rewrites_convolutions
        self.widener = Widener(fuses_pools)
        pools = find_ops(job.root, lambda op: fuses_pools and _is_pool(job, op))
        # A pointwise group would be a pass of its own, so it leaves these to the pool after them.
        self.reserved = self.taken | steps_before_pools(pools, self.writes)
        self.carried: set[ir.Value] = set()

    def add(self, group: Group[Any]) -> None:
        self.job.groups.append(group)
        self.taken.update((group.op, *group.after))
        self.reserved.update(group.after)
        if carries_layout(group, self.carried, self.job.target):
            self.carried.update(result.value for result in group.results)


def _is_pool(job: Job, op: ir.Operation) -> bool:
    return job.lowers_pooling and is_pooling(op)


def _pool(search: _Search, op: ir.Operation) -> Group[Any] | None:
    try:
        group = recognise(op, search.writes)
        is_plain = isinstance(group.description, Pooling)
        return search.widener.widened(group, search.taken) if is_plain else group
    except UnsupportedPoolingError as refusal:
        search.job.pools.append(Entry(name_of(op), location_text(op.location), None, str(refusal)))
        return None


def _is_convolution(job: Job, op: ir.Operation) -> bool:
    return job.target.has_kernels and job.rewrites_convolution(op)


def _convolution(search: _Search, op: ir.Operation) -> Group[Any] | None:
    try:
        return kernel_group(op, search.writes, search.taken)
    except PoolingError as reason:
        search.job.without_kernel |= dict.fromkeys(op.results, str(reason))
        return None


def _has_layer_kernels(job: Job) -> bool:
    return job.target.has_cpu_kernels and job.legalizes


def _may_end_attention(job: Job, op: ir.Operation) -> bool:
    return _has_layer_kernels(job) and name_of(op) in PRODUCTS


def _is_product(job: Job, op: ir.Operation) -> bool:
    return job.target.has_kernels and job.legalizes and name_of(op) in MATRIX_PRODUCTS


def _product(search: _Search, op: ir.Operation) -> Group[Any] | None:
    with contextlib.suppress(UnsupportedPoolingError):
        return matrix_group(op, search.taken, search.job.target)
    return None


def _attention(search: _Search, op: ir.Operation) -> Group[Any] | None:
    return attention_group(op, search.carried, search.taken)


def _norm(search: _Search, op: ir.Operation) -> Group[Any] | None:
    norm = search.norms.get(op)
    return norm and norm_group(norm, search.carried, search.taken, search.job.target)


def _is_selection(job: Job, op: ir.Operation) -> bool:
    return job.legalizes and name_of(op) in SELECTIONS


def _pointwise(search: _Search, op: ir.Operation) -> Group[Any] | None:
    return pointwise_group(op, search.carried, search.reserved) if search.carried else None


class _Matcher(NamedTuple):
    is_for: Callable[[Job, ir.Operation], bool]
    match: Callable[[_Search, ir.Operation], Group[Any] | None]


# An op starts the group of the first matcher that finds one.
_MATCHERS = (
    _Matcher(_is_pool, _pool),
    _Matcher(_is_selection, lambda search, op: selection_group(op)),
    _Matcher(_is_convolution, _convolution),
    _Matcher(_may_end_attention, _attention),
    _Matcher(_is_product, _product),
    _Matcher(lambda job, op: _has_layer_kernels(job), _norm),
    _Matcher(lambda job, op: True, _pointwise),
)
