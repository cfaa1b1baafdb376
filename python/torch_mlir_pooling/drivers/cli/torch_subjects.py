"""PyTorch models as subjects of the commands."""

import operator
import warnings
from collections.abc import Sequence
from typing import Any

from ...extras import require

require("torch", "reading a PyTorch model")

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument

from ...backends.calling.caller import Caller
from ...backends.calling.operands import dtype_name, to_operand, to_tensor
from ...errors import InputError
from ...importers.pytorch.fx_graphs import pooling_name, restore_global_pooling
from ...importers.pytorch.program_files import read_program
from ...importers.pytorch.tracing import trace
from ...torch_internals import pytree
from ..verification.eager import Eager, examples_of
from .models import Given, Subject, kind_of


def load(model: str, given: Given) -> tuple[ExportedProgram, list[Any]]:
    """The program that a MODEL argument names, and flat inputs for it."""
    torch.manual_seed(0)
    if kind_of(model) == "torchvision":
        network = torchvision_model(model.removeprefix("torchvision:"))
        if not given.shapes:
            raise InputError(
                f"{model} has no input shape of its own: give --input-shape, such as 1x3x224x224"
            )
        inputs = [_tensor(given, n, shape, torch.float32) for n, shape in enumerate(given.shapes)]
        return trace(network, inputs).program, inputs
    program = read_program(model)
    return program, _inputs_for(program, given)


def to_compile(model: str, given: Given) -> tuple[ExportedProgram, Sequence[Any]]:
    """The program that MODEL names, which holds its examples. Only `given` fixes dynamic sizes."""
    if kind_of(model) == "pt2" and not given.shapes:
        return read_program(model), ()
    program, inputs = load(model, given)
    positional, named = pytree.tree_unflatten(inputs, program.call_spec.in_spec)
    if given.arrays:
        program.example_inputs = positional, named
    if not (program.range_constraints and given.fixed):
        return program, ()
    try:
        return torch.export.export(program.module(), positional, named), ()
    except Exception as error:
        raise InputError(f"'{model}' was not exported for this --input-shape: {error}") from None


def _tensor(given: Given, position: int, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    if given.arrays:
        return torch.from_numpy(given.arrays[position]).to(dtype)
    return (torch.randn(shape) if dtype.is_floating_point else torch.randint(2, shape)).to(dtype)


def torchvision_model(name: str) -> torch.nn.Module:
    """The model in evaluation mode, with random weights."""
    require("torchvision", f"torchvision:{name}")
    import torchvision

    if name not in torchvision.models.list_models():
        raise InputError(f"torchvision has no model '{name}': see torchvision.models.list_models()")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        model: torch.nn.Module = torchvision.models.get_model(name, weights=None)
    return model.eval()


def _inputs_for(program: ExportedProgram, given: Given) -> list[Any]:
    if program.example_inputs is not None and not given.shapes:
        return pytree.tree_leaves(program.example_inputs)
    placeholders = program.graph.find_nodes(op="placeholder")
    kinds = [spec.kind.name for spec in program.graph_signature.input_specs]
    pairs = zip(placeholders, kinds, strict=True)
    examples = {node.name: node.meta.get("val") for node, kind in pairs if kind == "USER_INPUT"}
    tensors = {name: value for name, value in examples.items() if isinstance(value, torch.Tensor)}
    declared = [[n if isinstance(n, int) else None for n in t.shape] for t in tensors.values()]
    shapes = given.shapes_for(list(tensors), declared, list(map(dtype_name, tensors.values())))
    for position, (name, like) in enumerate(tensors.items()):
        examples[name] = _tensor(given, position, shapes[position], like.dtype)
    return list(examples.values())


def subject(program: ExportedProgram, inputs: Sequence[Any]) -> Subject:
    """Make each pool's values an output too. `program` is changed."""
    restore_global_pooling(program.graph_module)
    specs, output = program.graph_signature.output_specs, program.graph.output_node()
    labels = [f"output {n}" for n in range(len(program.graph_signature.user_outputs))]
    pools = [values for node in program.graph.nodes if (values := _pooled_values(node))]
    produced: Any = output.args[0]
    output.args = ((*produced, *pools),)
    specs += [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None) for node in pools]
    program.graph_module.recompile()
    call = program.module_call_graph[0].signature
    assert call is not None
    call.in_spec = pytree.tree_structure((tuple(0 for _ in inputs), {}))
    call.out_spec = pytree.tree_structure((0,) * (len(labels) + len(pools)))
    program.example_inputs = (tuple(inputs), {})

    names = labels + [node.name for node in pools]
    return Subject(program, names, Eager(program, program, inputs))


def subject_named(model: str, given: Given) -> Subject:
    return subject(*load(model, given))


def oracle_for(model: str, given: Given, compiled: Caller) -> Eager:
    """The program that MODEL names, starting from the state of its compiled file."""
    if kind_of(model) == "pt2" and not given.shapes:
        program = read_program(model)
        inputs = examples_of(program)
    else:
        program, inputs = load(model, given)
    pairs = zip(compiled.signature.buffers, compiled.state, strict=False)
    state = {slot.name: to_tensor(to_operand(value), slot.dtype, "cpu") for slot, value in pairs}
    return Eager(program, program, inputs, compiled.signature, state)


def _pooled_values(node: torch.fx.Node) -> torch.fx.Node | None:
    """The node of a pool's values: past the tuple, and past a quantization that is fused."""
    if pooling_name(node.target) is None or not node.users:
        return None
    picks = [user for user in node.users if user.target is operator.getitem]
    values = next((pick for pick in picks if pick.args[1] == 0), None) if picks else node
    readers = list(values.users) if values else []
    is_quantized = len(readers) == 1 and ".quantize_per_tensor" in str(readers[0].target)
    return readers[0] if is_quantized else values
