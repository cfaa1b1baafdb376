"""Which values of an exported graph share memory, and which of them the graph writes."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ... import torch_internals as internals
from .fx_graphs import graph_modules

_aten = torch.ops.aten
# These run their subgraph once, under another gradient mode or under autocast.
_REGIONS = ("wrap_with_set_grad_enabled", "wrap_with_autocast")
# These return a view or a copy, as the strides of their operand allow.
_VIEW_OR_COPY = (_aten.contiguous, _aten.flatten, _aten.ravel, _aten.reshape, _aten.reshape_as)
_NEAREST = (_aten.upsample_nearest2d, _aten.upsample_nearest3d)
_BY_ADDRESS = (_aten.as_strided, _aten.as_strided_, _aten.as_strided_copy, _aten.as_strided_scatter)


class Origin(NamedTuple):
    """The node that made a value's memory, and whether the value is a view of that node's."""

    owner: Node
    is_view: bool = False


class Aliases:
    """What the schemas of a graph's ops say of its memory.

    `written` has the owners that an op writes, `origins` the origin of each node's value, and
    `outputs` that of each output.
    """

    def __init__(self, module: GraphModule) -> None:
        self.written: set[Node] = set()
        self.origins: dict[Node, Any] = {}
        self._perhaps_copied: set[Node] = set()
        # The owners whose strides decide some value.
        self._observed: set[Node] = set()
        placeholders = module.graph.find_nodes(op="placeholder")
        self.outputs = self._follow(module, list(map(Origin, placeholders)))
        graphs = [inner.graph for inner in graph_modules(module)]
        self.reads_addresses = any(_packet(n) in _BY_ADDRESS for g in graphs for n in g.nodes)

    @property
    def depends_on_strides(self) -> bool:
        """Whether the graph could compute other values from inputs with other strides."""
        return self.reads_addresses or bool(self._observed)

    def owners_whose_strides_matter(self) -> set[Node]:
        """Those whose strides are observed, and all that they may have their strides from."""
        found, pending = set(self._observed), list(self._observed)
        while pending:
            origins = map(self.origins.get, pending.pop().all_input_nodes)
            owners = {origin.owner for origin in origins if isinstance(origin, Origin)} - found
            found |= owners
            pending += owners
        return found

    def _follow(self, module: GraphModule, arguments: Sequence[Origin | None]) -> list[Any]:
        origins = self.origins
        origins.update(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in module.graph.nodes:
            if node.target is operator.getitem:
                whole = origins[node.args[0]]
                if isinstance(whole, list):
                    origins[node] = whole[node.args[1]]
                else:
                    # Each new result of an op has memory of its own, unlike the parts of a split.
                    origins[node] = Origin(node) if whole.owner is node.args[0] else whole
            elif getattr(node.target, "__name__", None) in _REGIONS:
                body, *operands = (value for value in node.args if isinstance(value, Node))
                inner = module.get_submodule(str(body.target))
                assert isinstance(inner, GraphModule)
                origins[node] = self._follow(inner, [origins[value] for value in operands])
            elif node.op != "placeholder":
                origins[node] = self._origin_of(node)
        produced: Any = module.graph.output_node().args[0]
        return [origins.get(value) for value in internals.pytree.tree_leaves(produced)]

    def _origin_of(self, node: Node) -> Origin:
        aliased = [(self.origins[operand], writes) for operand, writes in aliased_operands(node)]
        written = {origin.owner for origin, is_write in aliased if is_write}
        self.written |= written
        # A view and a copy differ only by a write that comes after them.
        self._observed |= written & self._perhaps_copied
        target: Any = node.target
        if _packet(node) in _BY_ADDRESS or rounds_by_layout(node):
            self._observed.add(self.origins[node.all_input_nodes[0]].owner)
        if not aliased or not any(
            result.alias_info for result in internals.schema_of(target).returns
        ):
            return Origin(node)
        origin, is_write = aliased[0]
        if target.overloadpacket in _VIEW_OR_COPY or node.kwargs.get("memory_format"):
            self._perhaps_copied.add(origin.owner)
        return Origin(origin.owner, origin.is_view or not is_write)


def rounds_by_layout(node: Node) -> bool:
    """Whether it is a nearest resize that may pick other elements if the channels lie last."""
    if _packet(node) not in _NEAREST:
        return False
    _, channels, *before = node.all_input_nodes[0].meta["val"].shape
    after = node.meta["val"].shape
    factors = internals.pytree.tree_leaves(node.args[2:])
    return not statically_known_true(channels < 4) and any(
        isinstance(factor, float)
        and 0 < factor - times < 0.5
        and not statically_known_true(new != times * old)
        for factor, old, new in zip(factors, before, after[2:], strict=False)
        for times in (1, 2)
    )


def storage_of(value: Any) -> int | None:
    """A number that is the same for tensors that are views of the same memory, real or fake."""
    has_storage = isinstance(value, torch.Tensor) and internals.has_storage(value)
    return id(value.untyped_storage()) if has_storage else None


def aliased_operands(node: Node) -> Iterator[tuple[Node, bool]]:
    """The operands that an op views or writes, and for each whether it writes."""
    if not isinstance(node.target, internals.OpOverload):
        return
    parameters = internals.schema_of(node.target).arguments
    given = dict(zip((p.name for p in parameters), node.args, strict=False)) | dict(node.kwargs)
    for parameter in parameters:
        if parameter.alias_info is not None:
            for operand in internals.pytree.tree_leaves(given.get(parameter.name)):
                if isinstance(operand, Node):
                    yield operand, parameter.alias_info.is_write


def _packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)
