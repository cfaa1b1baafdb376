"""Imports flow one way between the layers."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "python" / "torch_mlir_pooling"

# Each layer may import those on earlier lines.
LAYERS = [
    ["errors"],
    ["extras", "ops"],
    ["planner", "report", "torch_internals"],
    ["emitters"],
    ["passes", "builder"],
    ["importers"],
    ["backends", "fx", "onnx"],
    ["functional"],
    ["accelerated"],
    ["drivers"],
    ["__init__"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
NOT_FOR = {
    "ops": ("torch_mlir", "torch"),
    "planner": ("torch_mlir", "torch"),
    "emitters": ("torch", "torch_mlir.dialects.torch"),
    "passes": ("torch",),
}


def imports(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "layer", sorted(p.stem for p in PACKAGE.iterdir() if p.name not in ("__pycache__", "py.typed"))
)
def test_imports_flow_one_way(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for name in imports(path):
            assert not any(
                f"{name}.".startswith(f"{banned}.") for banned in NOT_FOR.get(layer, ())
            ), (path, name)
            root, _, rest = name.partition(".")
            other = rest.partition(".")[0]
            if root == PACKAGE.name and other != layer:
                assert HEIGHT[other] < HEIGHT[layer], f"{path} imports {name}"


def test_private_names_of_pytorch_are_in_one_module():
    private = re.compile(
        r"\btorch(?!\.aten)(\.\w+)*(\.| import )_[A-Za-z]|\._(schema|version|graph_module)\b"
    )
    found = {path.name for path in PACKAGE.glob("**/*.py") if private.search(path.read_text())}
    # `load` checks tensors with no help from the PyTorch release that we are tested with.
    assert found == {"torch_internals.py", "operands.py"}


def test_calling_a_saved_file_needs_no_compiler():
    for path in PACKAGE.glob("backends/calling/*.py"):
        assert not {name.partition(".")[0] for name in imports(path)} & {
            "torch_mlir",
            "torch",
            "iree",
            "sympy",
        }
