"""The main job: lower the VideoResNet's pool, run r3d_18 through the pass, and time the kernel."""

import sys

import torch

from torch_mlir_pooling.cli import torch_subjects
from torch_mlir_pooling.opt_driver.main import main as run_driver

from . import cases, harness
from .benchmark.timing import THREADS, microseconds

CLIP = (1, 3, 8, 112, 112)


def main() -> int:
    source = cases.DATA / "videoresnet-avg-pool3d.mlir"
    print(
        f"1. torch-mlir-pooling-opt --convert-torch-pooling-to-linalg {source.name}\n", flush=True
    )
    if run_driver([str(source), "--convert-torch-pooling-to-linalg=strict", "--canonicalize"]):
        return 1

    print(f"2. torchvision's r3d_18 at {list(CLIP)} on IREE (about a minute)\n", flush=True)
    result = harness.run(
        torch_subjects.subject(*torch_subjects.load("torchvision:r3d_18", [CLIP])), "iree"
    )
    for op in result["ops"]:
        print(f"   lowered {op['op']} of {op['input']}: {op['strategy']}")
    for output in result["outputs"]:
        print(f"   error of {output['name']} against eager: {output['error']:.1e}")
    print(f"   {result['status']}")

    torch.set_num_threads(THREADS)
    head = cases.Case(**cases.read_rows("benchmark-shapes.jsonl")[0])
    (x,) = cases.inputs(head)
    native, eager = cases.compile_case(head, (x,), "native"), cases.function(head)
    cases.assert_matches(head, native(x), (eager(x),))
    ours, theirs = microseconds(lambda: native(x)), microseconds(lambda: eager(x))
    print(f"\n3. {head.op} of {head.shape} on {THREADS} threads\n")
    print(f"   native {ours:.0f} us, eager {theirs:.0f} us: {theirs / ours:.1f}x")
    return 0 if result["status"] == "ok" else 1


if __name__ == "__main__":
    sys.exit(main())
