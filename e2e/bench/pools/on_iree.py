"""The contenders that run on stock IREE. All get the same flags and the same runtime."""

import functools
import hashlib
import importlib.metadata
import tempfile
from pathlib import Path

import iree.compiler
import iree.runtime as vm
import torch
import torch_mlir.fx
from torch.utils import _pytree as pytree
from torch_mlir.compiler_utils import TorchMlirCompilerError

import torch_mlir_pooling
from torch_mlir_pooling import fx, lower_pooling
from torch_mlir_pooling.backends.iree.runtime import open_device
from torch_mlir_pooling.passes.mlir import stock_passes as pipeline

from ...support import machine
from ...support.timing import THREADS
from ...support.torch_ir import to_linalg
from .in_pytorch import graph
from .setting import NoSuchOp, PeerFails, Setting

_CACHE = Path(__file__).parents[3] / "build" / "benchmark-cache"
_FLAGS = {
    "cpu": [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ],
    "cuda": ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"],
}


def _compile(module, device: str) -> bytes:
    """IREE's output for the module. It is kept on disk, under a hash of all that it depends on."""
    text = module.operation.get_asm(print_generic_op_form=True)
    flags = ["--iree-opt-level=O3", *_FLAGS[device]]
    key = (text, flags, importlib.metadata.version("iree-base-compiler"), machine.processor())
    path = _CACHE / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.vmfb"
    if not path.exists():
        compiled = iree.compiler.compile_str(text, extra_args=flags)
        _CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(compiled)
    return path.read_bytes()


@functools.cache
def _runtime(device: str):
    opened = open_device(device, THREADS)
    return opened, vm.Config(device=opened.handle)


def _loaded(flatbuffer: bytes, tensors, device: str) -> Setting:
    """A call whose inputs are on the device already, and whose results stay there."""
    _, config = _runtime(device)
    module = vm.VmModule.copy_buffer(config.vm_instance, flatbuffer)
    context = vm.VmContext(config.vm_instance, [*config.default_vm_modules, module])
    main, arguments = module.lookup_function("main"), vm.VmVariantList(len(tensors))
    for tensor in tensors:
        arguments.push_ref(vm.asdevicearray(config.device, tensor.numpy())._buffer_view)

    def run():
        returned = vm.VmVariantList(2)
        context.invoke(main, arguments, returned)
        return returned

    def results(returned):
        views = (returned.get_as_object(n, vm.HalBufferView) for n in range(len(returned)))
        return [torch.tensor(vm.DeviceArray(config.device, view).to_host()) for view in views]

    return Setting("default", run, results)


def stock_lowering(case, tensors, device):
    program = torch.export.export(graph(case, tensors), tensors)
    try:
        module = torch_mlir.fx.export_and_import(program, output_type="linalg-on-tensors")
        flatbuffer = _compile(module, device)
    except TorchMlirCompilerError as error:
        raise NoSuchOp(str(error)) from None
    except iree.compiler.CompilerToolError as error:
        raise PeerFails(str(error)) from None
    yield _loaded(flatbuffer, tensors, device)


def _our_lowering(case, tensors, device, target: str) -> Setting:
    module = fx.export_and_import(graph(case, tensors), *tensors)
    assert lower_pooling(module, strict=True, target=target), "no pooling op was lowered"
    to_linalg(module, pipeline.FX_TO_BACKEND)
    return _loaded(_compile(module, device), tensors, device)


def our_linalg(case, tensors, device):
    yield _our_lowering(case, tensors, device, "cpu" if device == "cpu" else "gpu")


def our_kernels(case, tensors, device):
    yield _our_lowering(case, tensors, device, "iree-cpu")


def loaded(case, tensors, device):
    """The route of a shipped file, with its checks, from arrays to arrays."""
    program = torch.export.export(graph(case, tensors), tensors)
    compiled = torch_mlir_pooling.compile(program, backend="iree", verify=False)
    assert compiled.report, "no pooling op was lowered"
    with tempfile.TemporaryDirectory() as folder:
        compiled.save(path := Path(folder, "pool.vmfb"))
        model = torch_mlir_pooling.load(path, threads=THREADS)
    run = functools.partial(model, *(tensor.numpy() for tensor in tensors))
    yield Setting("default", run, functools.partial(pytree.tree_map, torch.from_numpy))
