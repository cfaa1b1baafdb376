"""The IREE backend on its own: machines, calls and forks."""

import copy
import os
import pickle
import subprocess
import sys
import textwrap
import weakref

import numpy as np
import pytest
from torch_mlir import ir

from torch_mlir_pooling import InputError, MissingExtraError
from torch_mlir_pooling.backends.iree import platforms, runtime
from torch_mlir_pooling.backends.iree.compiler import compile_module
from torch_mlir_pooling.backends.iree.machine import Machine
from torch_mlir_pooling.passes.mlir.context import new_context
from torch_mlir_pooling.planner.targets.processors import Processor
from torch_mlir_pooling.planner.targets.target import as_target

T = "tensor<32xf32>"
# It returns a sum twice, its own input and a constant.
SHARING = f"""
func.func @f(%x: {T}) -> ({T}, {T}, {T}, {T}) {{
  %sum = arith.addf %x, %x : {T}
  %constant = arith.constant dense<{[float(n) for n in range(32)]}> : {T}
  return %sum, %sum, %x, %constant : {T}, {T}, {T}, {T}
}}"""
RAMP = np.arange(32, dtype=np.float32)


def compiled(text, machine=None):
    return compile_module(ir.Module.parse(text, new_context()), machine)


@pytest.fixture(scope="module")
def program():
    return compiled(SHARING)


def ramp_at(offset):
    """`RAMP`, this many bytes after a multiple of 64."""
    store = np.zeros(256, np.uint8)
    start = -store.ctypes.data % 64 + offset
    array = store[start : start + RAMP.nbytes].view(np.float32)
    array[:] = RAMP
    return array


@pytest.mark.parametrize(("offset", "writeable"), [(0, True), (0, False), (4, True), (16, True)])
def test_results_share_memory_with_nothing(program, offset, writeable):
    x = ramp_at(offset)
    x.flags.writeable = writeable
    for _ in range(2):
        for result, factor in zip(program([x]), (2, 2, 1, 1), strict=True):
            np.testing.assert_array_equal(result.view(np.float32), factor * RAMP)
            result[:] = -1
        np.testing.assert_array_equal(x, RAMP)


def test_an_aligned_operand_is_not_copied(program):
    session, x = program.session(), ramp_at(0)
    staged = session.stage([x])
    x += 1
    borrowed = weakref.ref(x)
    del x
    assert borrowed() is not None
    result = session.fetch(session.invoke(staged))[0]
    np.testing.assert_array_equal(result.view(np.float32), 2 * (RAMP + 1))


def test_copies_run_and_results_outlive_their_program(program):
    assert copy.deepcopy(program) is program
    result = pickle.loads(pickle.dumps(program))([RAMP])[0]
    program([RAMP + 1])
    np.testing.assert_array_equal(result.view(np.float32), 2 * RAMP)


def test_a_forked_child_runs_the_program_and_exits(program):
    script = """
        import os, pickle, signal, sys, numpy
        program, x = pickle.load(sys.stdin.buffer), numpy.ones(32, "f4")
        kept = program([x])
        for generation in range(2):
            if os.fork():
                assert os.wait()[1] == 0
                break
            signal.alarm(60)
        print(program([x])[0].view("f4").sum(), flush=True)
        assert not {"torch", "torch_mlir", "iree.compiler"} & sys.modules.keys()
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, input=pickle.dumps(program), capture_output=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, [b"64.0"] * 3, b"")


def test_workers_are_counted_and_end_with_their_last_result(program):
    script = """
        import copy, os, pickle, sys, time, numpy
        def workers(expected):
            for _ in range(500):  # a thread takes a moment to name itself, and to go
                names = os.popen(f"cat /proc/{os.getpid()}/task/*/comm").read()
                if names.count("iree-worker") == expected:
                    return
                time.sleep(0.01)
            raise AssertionError((expected, names))
        first, x = pickle.load(sys.stdin.buffer), numpy.ones(32, "f4")
        second, third = copy.copy(first), copy.copy(first)
        first([x]), workers(1)
        second.threads = 3
        result = second([x])[0]
        del second
        workers(4)
        assert result.view("f4").sum() == 64
        del first, result
        workers(0)
        os.environ["OMP_NUM_THREADS"] = "64"
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        kept = third([x])
        workers(1)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    limited = os.environ | {"OMP_NUM_THREADS": "1,4"}
    done = subprocess.run(command, input=pickle.dumps(program), env=limited, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("threads", [0, -1, 1.5, True, "2"])
def test_a_bad_number_of_threads(threads):
    with pytest.raises(InputError, match="must be a whole number of at least 1"):
        runtime.open_device("cpu", threads)


@pytest.mark.parametrize(
    ("named", "architecture", "cpu", "bits", "feature"),
    [
        ({"triple": "x86_64-linux-gnu"}, "x86_64", "x86-64", 128, None),
        (
            {"triple": "amd64-windows", "cpu": "x86-64-v3"},
            "x86_64",
            "x86-64-v3",
            256,
            "fma",
        ),
        ({"triple": "x86_64", "cpu": " Znver4"}, "x86_64", "znver4", 512, "avx512bf16"),
        ({"triple": "aarch64-linux-gnu"}, "aarch64", "generic", 128, None),
        (
            {"triple": "arm64-darwin", "cpu": "apple-m1"},
            "aarch64",
            "apple-m1",
            128,
            "dotprod",
        ),
    ],
)
def test_a_named_machine(named, architecture, cpu, bits, feature):
    machine = Machine(**named)
    assert (machine.platform.architecture, machine.platform.cpu) == (architecture, cpu)
    assert feature in machine.platform.features if feature else not machine.platform.features
    target = machine.target()
    assert target.kernels.vector_bits == bits
    assert target.processor == Processor(architecture, frozenset(machine.platform.features), bits)
    assert target.processor.registers == (32 if bits == 512 or architecture == "aarch64" else 16)


def test_only_a_machine_gives_a_target_features(monkeypatch):
    monkeypatch.setenv("TORCH_MLIR_POOLING_VECTOR_BITS", "128")
    assert as_target("iree-cpu").processor == Processor("", frozenset(), 128)
    assert as_target("cpu").processor is None
    host = Machine().platform
    assert Machine().target().processor == Processor(
        host.architecture, frozenset(host.features), 128
    )


def test_features_that_cannot_be_checked_are_turned_off():
    switches = Machine(triple="x86_64", cpu="diamondrapids").flags[-1].split(",")
    assert switches.index("+egpr") < switches.index("-egpr")


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"triple": "sparc-linux-gnu"}, "must start with x86_64 or aarch64"),
        ({"triple": "aarch64-linux-gnu", "cpu": "znver3"}, "no such aarch64 CPU.*neoverse-v1"),
        ({"triple": ""}, "not a name"),
        ({"cpu": 4}, "not a name"),
        ({"cuda_arch": "sm_80"}, 'needs device "cuda"'),
        ({"device": "cuda", "cpu": "znver3"}, 'needs device "cpu"'),
        ({"device": "cuda", "cuda_arch": "sm_1"}, "no description of that GPU"),
    ],
)
def test_a_machine_that_is_refused(named, message):
    with pytest.raises(InputError, match=message):
        Machine(**named)


def test_cuda_arch_reaches_the_code():
    assert b".target sm_86" in compiled(SHARING, Machine("cuda", cuda_arch="sm_86")).flatbuffer


def test_a_program_for_another_machine_does_not_run(monkeypatch):
    program = compiled(SHARING, Machine(triple="x86_64-linux-gnu", cpu="x86-64-v4"))
    monkeypatch.setattr(platforms, "host_architecture", lambda: "aarch64")
    with pytest.raises(InputError, match=r"for x86_64 \(x86-64-v4\), but this machine is aarch64"):
        program([RAMP])
    monkeypatch.setattr(platforms, "host_architecture", lambda: "x86_64")
    monkeypatch.setattr(platforms, "host_features", lambda: {*program.platform.features} - {"avx2"})
    with pytest.raises(InputError, match=r"CPU lacks avx2\."):
        program([RAMP])


def test_a_private_part_that_is_gone_is_named(monkeypatch):
    monkeypatch.setattr(runtime, "_devices", {})
    monkeypatch.delattr("iree.runtime._binding.create_hal_driver")
    with pytest.raises(MissingExtraError, match=r"needs iree.*create_hal_driver.*pip check"):
        runtime.open_device("cpu")
