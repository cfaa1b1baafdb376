"""torch-mlir's FX importer, as we set it up. Its private parts are used here and nowhere else."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.fx import GraphModule, Node
from torch_mlir import ir
from torch_mlir.extras.fx_importer import FxImporter

from ...extras import private
from ...passes.mlir.context import new_context
from ...passes.mlir.diagnostics import with_op_name
from .fx_graphs import pooling_name
from .literals import BufferLiterals
from .locations import exported_op, module_path, refusal, user_line

_FX_IMPORTER = "torch_mlir.extras.fx_importer"


@contextlib.contextmanager
def importing(
    importer: FxImporter | None = None, hooks: Any = None, shares: bool = False
) -> Iterator[FxImporter]:
    """The user's importer or a new one, which meanwhile locates ops in the user's model."""
    # The importer has no hook for locations. It asks its cache for them.
    private(_FX_IMPORTER, "FxImporter._cc")
    private(_FX_IMPORTER, "ContextCache.get_node_location")
    if importer is None:
        hooks = BufferLiterals(_tensor_types, hooks, shares)
        importer = FxImporter(context=new_context(), hooks=hooks)
    cache = importer._cc
    importer._cc = _LocatingCache(cache, importer.module_op.context)
    try:
        yield importer
    finally:
        importer._cc = cache


def import_graph(module: GraphModule) -> ir.Module:
    for node in module.graph.nodes:
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor) and value.dtype == torch.complex32:
            raise refusal(node, "the type complex32 is not lowered")
        if isinstance(value, torch.Tensor) and value.layout != torch.strided:
            raise refusal(node, f"the layout {value.layout} is not lowered")
    with importing(shares=True) as importer, _knowing_wide_unsigned():
        try:
            importer.import_graph_module(module)
        except (AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
            reason = f"torch-mlir cannot import it: {str(error).partition(', {')[0][:240]}"
            # Until there is a function, it is the signature that is being imported.
            has_begun = len(importer.module.body.operations) > 0
            raise refusal(importer._cc.latest if has_begun else None, reason) from error
    return importer.module


@contextlib.contextmanager
def _knowing_wide_unsigned() -> Iterator[None]:
    """The importer's tables lack these types. No op on them gets as far as torch-mlir's passes."""
    with contextlib.ExitStack() as stack:
        for table, entries in {
            "TORCH_DTYPE_TO_MLIR_TYPE_ASM": ("ui16", "ui64"),
            "TORCH_DTYPE_TO_MLIR_TYPE": [partial(ir.IntegerType.get_unsigned, n) for n in (16, 64)],
            "TORCH_DTYPE_TO_INT": (27, 29),
        }.items():
            added = zip((torch.uint16, torch.uint64), entries, strict=True)
            stack.enter_context(mock.patch.dict(private(_FX_IMPORTER, table), added))
        yield


def lower_as_torch_mlir_does(
    first_arguments: Sequence[Any], backend_legal_ops: list[str] | None, allow_non_finites: bool
) -> ir.Module:
    """What `torch_mlir.fx` does with a module after importing it, with all that it prints."""
    return private("torch_mlir.fx", "_module_lowering")(
        *first_arguments,
        private("torch_mlir.fx", "FxImportOptions")(backend_legal_ops=backend_legal_ops),
        private("torch_mlir.fx", "BackendLoweringOptions")(allow_non_finites=allow_non_finites),
    )


def _tensor_types(tensor: torch.Tensor) -> tuple[ir.Type, ir.Type] | None:
    """A tensor's type in the Torch dialect and the type of its data, if torch-mlir has them."""
    element = private(_FX_IMPORTER, "TORCH_DTYPE_TO_MLIR_TYPE_ASM").get(tensor.dtype)
    if element is None:
        return None
    data = private(_FX_IMPORTER, "create_mlir_tensor_type")(tensor)
    return ir.Type.parse(f"!torch.vtensor<{list(tensor.shape)},{element}>"), data


class _LocatingCache:
    def __init__(self, cache: Any, context: ir.Context) -> None:
        self._cache = cache
        self._context = context
        self.latest: Node | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def get_node_location(self, node: Node) -> ir.Location | None:
        self.latest = node
        if node.op != "call_function":
            return self._cache.get_node_location(node)
        path, (file, _, line) = module_path(node), user_line(node).rpartition(":")
        with self._context:
            place = ir.Location.file(file, int(line), 0) if file else None
            named = place if place and not path else ir.Location.name(path or node.name, place)
            return named if pooling_name(node.target) else with_op_name(named, exported_op(node))
