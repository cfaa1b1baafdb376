"""The contenders. Each yields a function of no arguments for every setting that may be its best."""

import copy

import numpy as np
import torch

import torch_mlir_pooling

from ...models.full_size import Files, build
from ...support.peers import import_openvino, onnx_runtime_session, openvino_request
from ...support.timing import THREADS


def ours(files: Files):
    run = torch_mlir_pooling.load(files.path(".vmfb"), threads=THREADS)
    # A tensor is aligned, so that IREE reads it in place.
    source = torch.from_numpy(np.load(files.source)).clone()
    yield lambda: run(source)


def onnx_runtime(files: Files):
    session, feed = onnx_runtime_session(files.path(".onnx"), "ALL"), {"x": np.load(files.source)}
    yield lambda: session.run(None, feed)[0]


def openvino(files: Files):
    request = openvino_request(files.path(".onnx"))
    request.set_input_tensor(import_openvino().Tensor(np.load(files.source)))
    yield lambda: request.infer(share_outputs=True)[0]


def eager(files: Files):
    if files.row != files.name:
        return
    model, source = build(files.name)
    yield lambda: model(source)
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(source.dim()):
        last, source_last = copy.deepcopy(model), source.to(memory_format=layout)
        for layer in last.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Conv3d | torch.nn.ConvTranspose3d):
                layer.to(memory_format=layout)
        yield lambda: last(source_last)


def torch_mlir(files: Files):
    """Its own lowerings, on the same IREE with the same flags."""
    from torch_mlir_pooling.backends.iree.compiler import compile_module
    from torch_mlir_pooling.passes.mlir.stock_passes import FX_TO_BACKEND

    from ...support.torch_ir import to_linalg

    if files.row != files.name:
        return
    model, source = build(files.name)
    module = torch_mlir_pooling.fx.export_and_import(model, source)
    try:
        to_linalg(module, FX_TO_BACKEND)
        program = compile_module(module)
    except torch_mlir_pooling.CompilationError:
        return
    program.threads = THREADS
    yield lambda: program([source.numpy()])[0].view(np.float32)


RUNTIMES = {
    "ours": ours,
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": openvino,
    "eager": eager,
    "torch-mlir": torch_mlir,
}
