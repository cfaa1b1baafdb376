"""The implementations that are timed, and the steps that a worker process takes with one.

A contender is a generator. It takes a case, its inputs and a device, and yields its `Setting`s.
"""

import torch

from .. import cases
from . import in_pytorch, inference_engines, on_iree
from .baseline import baseline
from .setting import PeerError, Setting
from .timing import THREADS, microseconds, wait_until_idle

OURS = {
    "native": in_pytorch.native,
    "iree-cpu": on_iree.our_kernels,
    "our linalg": on_iree.our_linalg,
}
PEERS = {
    "eager": in_pytorch.eager,
    "Inductor": in_pytorch.inductor,
    "ONNX Runtime": inference_engines.onnx_runtime,
    "OpenVINO": inference_engines.openvino,
    "torch-mlir": on_iree.stock_lowering,
}
CONTENDERS = {**OURS, "baseline": baseline, **PEERS}

# The settings that this process has prepared for the current row.
_prepared: list[Setting] = []


@torch.no_grad()
def prepare(name: str, case: cases.Case, tensors, wanted, device: str) -> dict:
    """Build and check each of a contender's settings. Returns the reason if none can be timed."""
    torch.set_num_threads(THREADS)
    _prepared.clear()
    # The inputs arrive in shared memory, which a real program would not use.
    tensors = tuple(tensor.clone() for tensor in tensors)
    try:
        settings = list(CONTENDERS[name](case, tensors, device))
    except PeerError as error:
        return {"absent": error.label, "reason": str(error)[:300]}
    for setting in settings:
        found = setting.results and setting.results(setting.run())
        try:
            if setting.results:
                cases.assert_matches(case, found, wanted)
            _prepared.append(setting)
        except AssertionError as error:
            if name in OURS:
                raise
            difference = str(error)[:300]
    wait_until_idle()
    return {} if _prepared else {"absent": "wrong", "reason": difference}


@torch.no_grad()
def choose_setting(seconds: float) -> dict:
    """Keep only the fastest setting. Returns the time of each, if there was a choice."""
    if len(_prepared) == 1:
        return {}
    times = {setting.name: _time(setting, seconds / 2) for setting in _prepared}
    _prepared[:] = [min(_prepared, key=lambda setting: times[setting.name])]
    return {"settings": times}


@torch.no_grad()
def time_round(seconds: float) -> float:
    return _time(_prepared[0], seconds)


def _time(setting: Setting, seconds: float) -> float:
    found = microseconds(setting.run, seconds)
    wait_until_idle()
    return round(found, 2)
