"""The saved file: what `load` refuses, and what a failed save leaves."""

import io
import json
import os
import resource
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from torch_mlir import ir

from torch_mlir_pooling import ExecutionError, InputError, load
from torch_mlir_pooling.backends.calling.caller import Caller
from torch_mlir_pooling.backends.calling.expressions import OPERATIONS, evaluate
from torch_mlir_pooling.backends.calling.signature import Parameter, Signature, Slot
from torch_mlir_pooling.backends.iree import platforms, saved_file
from torch_mlir_pooling.backends.iree.compiler import compile_module
from torch_mlir_pooling.backends.iree.guard_checks import assert_guards
from torch_mlir_pooling.passes.mlir.context import new_context

RUNNING_SUM = """
func.func @f(%x: tensor<2xf32>, %sum: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %next = arith.addf %x, %sum : tensor<2xf32>
  return %next, %next : tensor<2xf32>, tensor<2xf32>
}"""
X = np.float32([1, 2])


@pytest.fixture(scope="module")
def model():
    state = [np.float32([10, 20])]
    pair = {"dtype": "float32", "shape": [2]}
    signature = Signature(
        [Parameter("x")],
        [Slot("x", **pair)],
        [Slot("y", **pair)],
        state=[Slot("sum", is_written=True, **pair)],
    )
    program = compile_module(ir.Module.parse(RUNNING_SUM, new_context()), state=state)
    return Caller(signature, program, state)


@pytest.fixture
def path(model, tmp_path):
    saved_file.save(model, tmp_path / "model.vmfb")
    return tmp_path / "model.vmfb"


def edit_manifest(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members[saved_file.MANIFEST])
    stream = io.BytesIO()
    stream.write(path.read_bytes()[: manifest["module"]["size"]])
    edit(manifest)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in (members | {saved_file.MANIFEST: json.dumps(manifest)}).items():
            archive.writestr(name, data)
    path.write_bytes(stream.getvalue())


def test_each_load_has_a_state_of_its_own(path):
    first, second = load(path), load(str(path))
    assert [first(X).tolist(), first(X).tolist()] == [[11, 22], [12, 24]]
    assert second(x=X).tolist() == [11, 22]


def test_stock_iree_runs_main_without_being_given_the_state(path):
    command = ["iree-run-module", f"--module={path}", "--function=main", "--input=2xf32=1,2"]
    assert "2xf32=11 22" in subprocess.run(command, capture_output=True, text=True).stdout


def test_a_file_that_is_cut_anywhere_is_refused(path):
    data = path.read_bytes()
    for size in {*range(0, len(data), 37), *range(len(data) - 30, len(data))}:
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match=r"model\.vmfb': it is (cut short|not a \.vmfb)"):
            load(path)


def test_a_changed_byte_is_refused_or_harmless(model, path):
    data = path.read_bytes()
    module_size = len(model.executable.flatbuffer)
    for position in [*range(0, module_size, 41), *range(module_size, len(data), 3)]:
        path.write_bytes(data[:position] + bytes([data[position] ^ 0x10]) + data[position + 1 :])
        try:
            assert load(path)(X).tolist() == [11, 22] and position >= module_size
        except InputError as error:
            assert str(error).startswith(f"cannot load '{path}': it is ")


def test_foreign_files(model, path):
    path.write_bytes(model.executable.flatbuffer)
    with pytest.raises(InputError, match="a module that torch-mlir-pooling did not save"):
        load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", "")
    for name, message in (
        (path, "not a .vmfb file"),
        (path.parent, "Is a directory"),
        (path.parent / "absent", "No such file"),
        (None, "must name a file"),
    ):
        with pytest.raises(InputError, match=message):
            load(name)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(format_version=2, module=None), "version 2, .* up to version 1"),
        (lambda m: m["platform"].update(architecture="s390x"), "for s390x .*this machine is"),
        (lambda m: m["platform"].update(features=["avx2", "xop"]), "CPU lacks xop"),
        (lambda m: m.pop("signature"), "damaged"),
    ],
)
def test_a_file_that_is_not_for_this_reader(path, edit, message, monkeypatch):
    monkeypatch.setattr(platforms, "host_features", lambda: {"avx2"})
    edit_manifest(path, edit)
    with pytest.raises(InputError, match=message):
        load(path)


def test_a_save_that_runs_out_of_room_leaves_the_old_file(model, path):
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write .*File too large"):
            saved_file.save(model, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


def test_a_save_that_is_terminated_leaves_no_draft(path):
    data = path.read_bytes()
    script = f"""
import os, signal
from torch_mlir_pooling.backends.iree import saved_file
os.fsync = lambda file: signal.raise_signal(signal.SIGTERM)
saved_file.save(saved_file.load({str(path)!r}), {str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGTERM
    assert path.read_bytes() == data and list(path.parent.iterdir()) == [path]


def test_load_takes_a_device_and_threads(path):
    assert load(path, device="cpu", threads=1).executable.threads == 1
    with pytest.raises(InputError, match=r'for device="cpu", but device is .vulkan'):
        load(path, device="vulkan")


def test_guards_hold_in_the_module_as_they_do_in_python():
    size, x = ["size", 0, 0], np.zeros(4, np.float32)
    below, half = ["-", size, 9], ["/", ["-", size, 9], 2]
    expressions = [
        *([name, below, 4] for name in ("+", "-", "*", "/", "//", "%", "<", ">=", "min", "and")),
        *([name, half, 1.5] for name in ("//", "%", "!=", "<=", ">", "max", "or")),
        *([name, half] for name in ("ceil", "floor", "round", "trunc", "abs")),
        *([name, size] for name in ("abs", "float", "sqrt", "log2", "not")),
        ["**", size, 2],
        ["if", [">", size, 3], 1, 2.5],
    ]
    assert {name for name, *_ in expressions} | {"=="} == OPERATIONS.keys()
    identity = "func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }"
    module = ir.Module.parse(identity, new_context())
    guards = [["==", expression, evaluate(expression, [x])] for expression in expressions]
    assert_guards(module, Signature([], [Slot("x")], [], guards=guards))
    program = compile_module(module)
    assert len(program([x])[0]) == 4
    with pytest.raises(ExecutionError, match=r"exported for sizes where.*x\.shape\[0\]"):
        program([x[:3]])


def test_a_save_keeps_the_mode_and_follows_a_link(model, path):
    data = path.read_bytes()
    path.write_bytes(b"old")
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path.name)
    saved_file.save(model, link)
    assert link.is_symlink() and path.read_bytes() == data and path.stat().st_mode & 0o777 == 0o640


def test_a_save_into_a_pipe(model, path):
    reader, writer = os.pipe()
    saved_file.save(model, f"/dev/fd/{writer}")
    os.close(writer)
    with open(reader, "rb") as stream:
        path.write_bytes(stream.read())
    assert load(path)(X).tolist() == [11, 22]


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "Is a directory"), ("absent/m.vmfb", "no folder"), ("new/", "must name a file")],
)
def test_a_path_that_cannot_be_written(model, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        saved_file.save(model, f"{tmp_path}/{name}")
    assert not list(tmp_path.iterdir())
