"""The implementations that are timed.

Each takes a case, its inputs and a device. It returns the function to time, and a function that
turns that one's return value into tensors. One that cannot run the case raises.
"""

import ctypes
import functools
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from .. import cases
from .onnx_graphs import to_onnx
from .timing import THREADS, microseconds


def _as_is(outputs):
    return outputs


def _on_device(function, tensors, device):
    if device == "cpu":
        return functools.partial(function, *tensors), _as_is
    tensors = [tensor.to(device) for tensor in tensors]

    def run():
        outputs = function(*tensors)
        torch.cuda.synchronize()
        return outputs

    return run, lambda outputs: torch.utils._pytree.tree_map(torch.Tensor.cpu, outputs)


def _graph(case, tensors):
    """A gradient without the part of the forward pass that it does not need."""
    module = cases.module(case, tensors)
    if case.grad:
        module.graph.eliminate_dead_code()
        module.recompile()
    return module


def native(case, tensors, device):
    return _on_device(cases.compile_case(case, tensors, "native"), tensors, device)


def eager(case, tensors, device):
    if not case.quantize:
        return _on_device(_graph(case, tensors), tensors, device)
    stored = torch._make_per_tensor_quantized_tensor(tensors[0], *case.quantize[:2])
    pool = getattr(torch.nn.functional, case.op)
    return functools.partial(pool, stored, *case.args, **case.kwargs), torch.Tensor.int_repr


def inductor(case, tensors, device):
    torch._dynamo.reset()
    return _on_device(torch.compile(_graph(case, tensors), dynamic=False), tensors, device)


def _physical(case, tensor):
    """The array that an ONNX model takes: the same memory, in its own order."""
    tensor = tensor.movedim(1, -1) if case.channels_last else tensor
    return (tensor.view(torch.float16) if tensor.dtype is torch.bfloat16 else tensor).numpy()


def _logical(case, arrays):
    values, *indices = (torch.from_numpy(array.copy()) for array in arrays)
    values = values.view(getattr(torch, case.dtype))
    # ONNX counts indices through the whole tensor.
    indices = [tensor % math.prod(case.shape[2:]) for tensor in indices]
    return [values.movedim(-1, 1) if case.channels_last else values, *indices]


def onnx_runtime(case, tensors, device):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 4
    session = onnxruntime.InferenceSession(to_onnx(case).SerializeToString(), options)
    binding = session.io_binding()
    binding.bind_cpu_input("t0", _physical(case, tensors[0]))
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return (
        lambda: session.run_with_iobinding(binding),
        lambda _: _logical(case, binding.copy_outputs_to_cpu()),
    )


def openvino(case, tensors, device):
    sys.modules.setdefault("openvino_telemetry", None)  # OpenVINO then sends no usage data
    import openvino as ov
    import openvino.opset13 as ops

    core, array = ov.Core(), _physical(case, tensors[0])
    element = {"float32": ov.Type.f32, "bfloat16": ov.Type.bf16, "uint8": ov.Type.u8}[case.dtype]
    if (
        case.op.startswith("adaptive")
        and set(case.args[0]) != {1}
        and not (case.grad or case.quantize)
    ):
        source = pooled = ops.parameter(array.shape, element)
        spatial = list(range(1, array.ndim - 1))
        if case.channels_last:
            pooled = ops.transpose(pooled, [0, array.ndim - 1, *spatial])
        pooled = ops.adaptive_avg_pool(pooled, case.args[0])
        if case.channels_last:
            pooled = ops.transpose(pooled, [0, *(n + 1 for n in spatial), 1])
        model = ov.Model([pooled], [source])
    else:
        model = core.read_model(to_onnx(case).SerializeToString(), b"")
    settings = {"INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": "LATENCY"}
    if case.dtype == "float32":
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    request.set_input_tensor(ov.Tensor(array, ov.Shape(array.shape), element))
    return (
        lambda: request.infer(share_outputs=True),
        lambda _: _logical(case, [tensor.data for tensor in request.output_tensors]),
    )


def _on_iree(case, tensors, device, export_and_import):
    """Both lowerings get the same flags, and are timed with their inputs already on the device."""
    import iree.runtime

    from torch_mlir_pooling.backends.iree.compiler import compile_module
    from torch_mlir_pooling.backends.iree.machine import Machine
    from torch_mlir_pooling.compiled.torch_model import to_operand

    iree.runtime.flags.parse_flags(f"--task_topology_max_group_count={THREADS}")
    if case.channels_last:
        raise NotImplementedError("an IREE module takes one layout")
    module = export_and_import(torch.export.export(_graph(case, tensors), tensors))
    program = compile_module(module, Machine(device)).session()
    staged = program.stage(list(map(to_operand, tensors)))

    def convert(results):
        values, *indices = map(torch.from_numpy, program.fetch(results))
        return [values.view(tensors[0].dtype), *indices]

    return lambda: program.invoke(staged), convert


def torch_mlir(case, tensors, device):
    from torch_mlir import fx

    lower = functools.partial(fx.export_and_import, output_type="linalg-on-tensors")
    return _on_iree(case, tensors, device, lower)


def our_linalg(case, tensors, device):
    from torch_mlir_pooling import fx, lower_pooling
    from torch_mlir_pooling.toolchain import pipeline

    def lower(program):
        module = fx.export_and_import(program)
        assert lower_pooling(module, strict=True, target="cpu" if device == "cpu" else "gpu")
        pipeline.to_linalg(module, pipeline.FX_TO_BACKEND)
        return module

    return _on_iree(case, tensors, device, lower)


@functools.cache
def _limit_loop():
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-funroll-loops", "-fopenmp", "-shared", "-fPIC"]
        library = f"{folder}/limit.so"
        subprocess.run(
            ["cc", *flags, Path(__file__).with_name("limit.c"), "-o", library], check=True
        )
        loop = ctypes.CDLL(library).read_and_write
    loop.argtypes = [ctypes.c_void_p, ctypes.c_int64] * 2 + [ctypes.c_int64, ctypes.c_int]
    return loop


def limit(case, tensors, wanted) -> float:
    """The time of the faster of two loops that only read the input and write the output."""
    read = tensors[-1:] if case.grad and "avg" in case.op else tensors
    source, result = (
        torch.ones(sum(t.nbytes for t in ts) // 8, dtype=torch.int64) for ts in (read, wanted)
    )
    buffers = (source.data_ptr(), len(source), result.data_ptr(), len(result))
    return min(
        microseconds(lambda n=n: _limit_loop()(*buffers, n, THREADS)) for n in (THREADS, 256)
    )


CONTENDERS = {
    "native": native,
    "eager": eager,
    "Inductor": inductor,
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": openvino,
    "torch-mlir": torch_mlir,
    "our linalg": our_linalg,
}


def measure(name: str, case: cases.Case, device: str) -> float | str:
    """Microseconds a call, or why there is no figure. The outputs are checked first."""
    torch.set_num_threads(THREADS)
    tensors = cases.inputs(case)
    wanted = cases.expected(case, tensors)
    if name == "limit":
        return limit(case, tensors, wanted)
    is_ours = name in ("native", "our linalg")
    with torch.no_grad():
        try:
            run, convert = CONTENDERS[name](case, tensors, device)
            found = convert(run())
        except Exception:
            if is_ours:
                raise
            return "n/a"
        try:
            cases.assert_matches(case, found, wanted)
        except AssertionError:
            if is_ours:
                raise
            return "wrong"
        return microseconds(run)
