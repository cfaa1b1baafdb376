"""One ATen call as Torch-dialect text, with none of the checks that tracing would apply first."""

import torch
from torch_mlir import ir
from torch_mlir.extras.fx_importer import TORCH_DTYPE_TO_MLIR_TYPE_ASM

from torch_mlir_pooling.ops.frontends import aten
from torch_mlir_pooling.passes.mlir.context import new_context
from torch_mlir_pooling.passes.mlir.stock_passes import BACKEND_TO_LINALG, run_passes


def call_text(name: str, *arguments) -> str:
    """A function that applies the op to its tensor arguments. The result types are left open."""
    parameters, lines = [], []

    def define(operation: str, kind: str) -> tuple[str, str]:
        lines.append(f"%v{len(lines)} = {operation}")
        return f"%v{len(lines) - 1}", kind

    def value(argument) -> tuple[str, str]:
        if isinstance(argument, torch.Tensor):
            element = TORCH_DTYPE_TO_MLIR_TYPE_ASM[argument.dtype]
            kind = f"!torch.vtensor<{list(argument.shape)},{element}>"
            parameters.append(f"%t{len(parameters)}: {kind}")
            return f"%t{len(parameters) - 1}", kind
        if argument is None:
            return define("torch.constant.none", "!torch.none")
        if isinstance(argument, bool):
            return define(f"torch.constant.bool {str(argument).lower()}", "!torch.bool")
        if isinstance(argument, int):
            return define(f"torch.constant.int {argument}", "!torch.int")
        entries = [value(entry)[0] for entry in argument]
        kinds = ", ".join(["!torch.int"] * len(entries))
        built = f"torch.prim.ListConstruct {', '.join(entries)} : ({kinds}) -> !torch.list<int>"
        return define(built, "!torch.list<int>")

    names, kinds = (", ".join(column) for column in zip(*map(value, arguments), strict=True))
    count = aten.OPS[name][0].results
    outputs, results = (
        ", ".join(f"%r{n}" for n in range(count)),
        ", ".join(["!torch.vtensor"] * count),
    )
    lines.append(
        f'{outputs} = torch.operator "torch.aten.{name}"({names}) : ({kinds}) -> ({results})'
    )
    body = "\n  ".join([*lines, f"return {outputs} : {results}"])
    return f"func.func @main({', '.join(parameters)}) -> ({results}) {{\n  {body}\n}}\n"


def parse(text: str) -> ir.Module:
    return ir.Module.parse(text, new_context())


def to_linalg(module: ir.Module, to_backend: str) -> None:
    """Lower what is left of an imported module once its pooling ops are gone."""
    run_passes(
        module, f"{to_backend},{BACKEND_TO_LINALG}", "torch-mlir's lowering of the other ops"
    )
