"""The files that `torch-mlir-pooling-opt` reads and writes. test/lit has its flags."""

import codecs
import subprocess
import sys

import pytest

from e2e import cases
from torch_mlir_pooling.opt_driver.main import main

PASS = "--convert-torch-pooling-to-linalg"
TEXT = (cases.DATA / "videoresnet-avg-pool3d.mlir").read_bytes()


@pytest.fixture
def run(tmp_path, capfd):
    def run(data, *flags):
        (tmp_path / "in.mlir").write_bytes(data)
        status = main([str(tmp_path / "in.mlir"), *flags])
        return status, *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace(b"\n", b"\r\n"),
        codecs.BOM_UTF8 + TEXT,
        TEXT.decode().encode("utf-16"),
        b"// \xe9" + TEXT,
    ],
    ids=["crlf", "bom", "utf-16", "latin-1"],
)
def test_the_way_a_file_is_saved_does_not_matter(run, saved):
    status, output, _ = plain = run(TEXT, PASS, "--mlir-print-debuginfo")
    assert status == 0 and "linalg.generic" in output
    assert run(saved, PASS, "--mlir-print-debuginfo") == plain


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (TEXT[:400], [PASS], "error: invalid SSA name"),
        (bytes(range(256)), [PASS], "is a binary file"),
        (b"ML\xefR\x0d", [PASS], "error: "),
        (
            TEXT.replace(b"int 14", b"int 15"),
            [PASS],
            "in.mlir:11:13: error: 'torch.aten.avg_pool3d'",
        ),
        (TEXT, [f"{PASS}=strategy=best"], "strategy is 'best'"),
        (TEXT, [f"{PASS}=fast"], "no option 'fast'"),
        (TEXT, [PASS, "--no-such-flag"], "no-such-flag"),
        (TEXT, [f"--pass-pipeline=builtin.module(func.func({PASS[2:]})"], "brackets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_keeps_the_output_file(run, tmp_path, data, flags, message):
    output = tmp_path / "out.mlir"
    output.write_text("earlier")
    status, _, errors = run(data, *flags, "-o", str(output))
    assert status == 1 and message in errors
    assert output.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_missing_paths(run, tmp_path, capfd):
    assert main([str(tmp_path / "absent.mlir")]) == 1
    assert "cannot open input file" in capfd.readouterr().err
    status, _, errors = run(TEXT, "-o", str(tmp_path / "absent" / "out.mlir"))
    assert status == 1 and "cannot write output file" in errors


def test_torch_is_not_imported():
    script = f"from {main.__module__} import main, sys; assert main() == 0; "
    script += "assert 'torch' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", script, PASS], input=TEXT, check=True, capture_output=True
    )
