"""The native kernels: each path at each vector width, between guard pages."""

import ctypes
import mmap
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from e2e import cases
from e2e.cases import Case
from e2e.kernel_cases import KERNEL_CASES
from torch_mlir_pooling.backends.native import jit, launch
from torch_mlir_pooling.targets.processors import VECTOR_BITS_VARIABLE


def guarded(like: torch.Tensor, at_end: bool) -> torch.Tensor:
    """A tensor like `like` that starts just after, or ends just before, a page that faults."""
    pages = -(-like.nbytes // mmap.PAGESIZE)
    memory = mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (0, pages + 1):
        guard = ctypes.c_void_p(address + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    offset = (pages + 1) * mmap.PAGESIZE - like.nbytes if at_end else mmap.PAGESIZE
    flat = torch.frombuffer(memory, dtype=like.dtype, count=like.numel(), offset=offset)
    return flat.as_strided(like.shape, like.stride())


@pytest.mark.parametrize("bits", ["128", "256", "512"])
@pytest.mark.parametrize(
    ("kernel", "case"), KERNEL_CASES, ids=lambda value: getattr(value, "op", value)
)
def test_kernel_between_guard_pages(kernel, case, bits, monkeypatch):
    monkeypatch.setenv(VECTOR_BITS_VARIABLE, bits)
    allocator = launch._allocator
    tensors = cases.inputs(case)
    wanted = cases.expected(case, tensors)
    for at_end in (False, True):
        monkeypatch.setattr(
            launch, "_allocator", lambda *a, end=at_end: lambda: guarded(allocator(*a)(), end)
        )
        compiled = cases.compile_case(
            case, tensors, "native", strategy=None if kernel == "scatter" else kernel
        )
        assert compiled.report[-1].strategy == kernel
        cases.assert_matches(
            case, compiled(*(guarded(t, at_end).copy_(t) for t in tensors)), wanted
        )


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_any_number_of_threads_gives_the_same_bits(threads):
    case = Case("avg_pool2d", [1, 3, 210, 333], [[3, 3], [2, 2], [1, 1]], grad=True)
    tensors = cases.inputs(case)
    compiled = cases.compile_case(case, tensors, "native")
    before, usual = torch.get_num_threads(), compiled(*tensors)
    torch.set_num_threads(threads)
    try:
        assert torch.equal(compiled(*tensors), usual)
    finally:
        torch.set_num_threads(before)


def test_the_runtime_shares_the_thread_pool_of_pytorch():
    script = """
import os, torch, torch_mlir_pooling
x = torch.randn(8, 8, 200, 200)
pool = torch_mlir_pooling.compile(torch.nn.MaxPool2d(2), x)
torch.set_num_threads(6)
x.exp()
threads = set(os.listdir("/proc/self/task"))
pool(x)
assert set(os.listdir("/proc/self/task")) == threads
assert len({line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("shape", [[2, 5, 8, 8], [2, 5, 4, 8, 8]])
def test_the_memory_format_is_kept_without_a_copy(shape):
    case = Case(f"max_pool{len(shape) - 2}d", shape, [2])
    compiled = cases.compile_case(case, cases.inputs(case), "native")
    for channels_last in (False, True):
        (x,) = cases.inputs(replace(case, channels_last=channels_last))
        compiled(x)
        with torch.profiler.profile() as profile:
            found = compiled(x)
        assert not [
            event.name
            for event in profile.events()
            if "copy" in event.name or "aten::max" in event.name
        ]
        wanted = cases.function(case)(x)
        assert torch.equal(found, wanted) and found.stride() == wanted.stride()


def test_equal_work_shares_a_kernel():
    def kernels_after(case):
        cases.check(case, "native")
        return jit._compile.cache_info().misses

    first = kernels_after(Case("max_pool2d", [2, 3, 23, 29], [[3, 3], [2, 2]]))
    assert kernels_after(Case("max_pool3d", [1, 7, 4, 23, 29], [[1, 3, 3], [1, 2, 2]])) == first


def test_a_dynamic_kernel_is_compiled_once():
    case = Case("avg_pool2d", [2, 3, 9, 12], [[3, 2], [2, 2]], dynamic=[0, 1, 2, 3])
    compiled, kernels = (
        cases.compile_case(case, cases.inputs(case), "native"),
        jit._compile.cache_info().misses,
    )
    for width in range(2, 70):
        x = torch.randn(1, 2, 5, width)
        cases.assert_matches(case, compiled(x), cases.expected(case, (x,)))
    assert jit._compile.cache_info().misses == kernels
