"""Running torch-mlir's pipelines and other compilers apart, since they can crash or hang."""

import contextlib
import errno
import fcntl
import importlib.resources
import io
import os
import resource
import signal
import subprocess
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from ...errors import CompilationError
from .traversal import find_ops

_DRIVER = importlib.resources.files("torch_mlir._mlir_libs") / "torch-mlir-opt"
_FLAGS = (
    "--emit-bytecode",
    "--allow-unregistered-dialect",
    "--mlir-disable-threading",
    # A failure is logged with the IR that is left, one op and its location to a line.
    "--mlir-print-ir-after-failure",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    "--mlir-elide-elementsattrs-if-larger=4",
    "--mlir-elide-resource-strings-if-larger=4",
)
# The driver can read arith, math and affine only once an attribute has made it load linalg.
_LOADER, _OF_LINALG = "pooling.loader", "#linalg.iterator_type<parallel>"
# Processor time, so that a busy machine does not look like a hang. An op takes about a millisecond.
_SECONDS, _SECONDS_PER_OP = 20, 0.05
# A pattern that fails may be tried for ever, and complain each time.
_MOST_LOG_BYTES = 16 << 20


@dataclass(frozen=True)
class Failure:
    """`status` is negative if a signal ended the driver."""

    status: int
    log: str

    @property
    def is_hang(self) -> bool:
        return self.status == -signal.SIGXCPU


def run_in_child(module: ir.Operation, passes: str) -> ir.Module | Failure:
    """What the passes make of `module`, in its context. The module itself stays as it is."""
    pipeline = f"builtin.module({passes})"
    # Reading the result takes the dialects that only running the passes loads, such as tm_tensor.
    PassManager.parse(pipeline, module.context).run(ir.Module.create(module.location).operation)
    seconds = _SECONDS + int(_SECONDS_PER_OP * len(find_ops(module, lambda op: True)))
    with scratch_file() as source, scratch_file() as result:
        module.attributes[_LOADER] = ir.Attribute.parse(_OF_LINALG, module.context)
        try:
            write_bytecode(module, source)
        finally:
            del module.attributes[_LOADER]
        flags = [f"--pass-pipeline={pipeline}", *_FLAGS]
        if failure := run_compiler(str(_DRIVER), flags, source, result, seconds):
            return failure
        lowered = ir.Module.parseFile(f"/dev/fd/{result.fileno()}", module.context)
    del lowered.operation.attributes[_LOADER]
    return lowered


@contextlib.contextmanager
def scratch_file(has_weights: bool = False) -> Iterator[io.BufferedRandom]:
    """A nameless file for a compiler. Within this, a lack of room is a plain error."""
    try:
        # A disk's pages can be taken back when memory runs short.
        with TemporaryFile() if has_weights else open(os.memfd_create("mlir"), "w+b") as file:
            yield file
    except OSError as error:
        hint = ". It keeps two copies of the weights under TMPDIR" * has_weights
        raise CompilationError(f"the compiler has no room for its files: {error}{hint}") from None


def write_bytecode(module: ir.Operation, file: IO[bytes], version: int | None = None) -> None:
    # An exception cannot pass through MLIR's writer, so it waits until that has returned.
    errors: list[OSError] = []

    def write(data: bytes) -> None:
        try:
            file.write(data)
        except OSError as error:
            errors.append(error)

    module.write_bytecode(types.SimpleNamespace(write=write), version)
    if errors:
        raise errors[0]
    file.flush()


def run_compiler(
    tool: str,
    flags: Sequence[str],
    source: IO[bytes],
    result: IO[bytes],
    seconds: int,
    folder: str | None = None,
) -> Failure | None:
    """Run a tool for at most so much processor time. It keeps its own files in `folder`."""
    # Given a name, the tool maps the weights into memory instead of copying them.
    with _tied_child([tool, "/dev/stdin", *flags], source, result, seconds, folder) as child:
        assert child.stderr is not None
        log = child.stderr.read(_MOST_LOG_BYTES)
        status = child.wait() if len(log) < _MOST_LOG_BYTES else 1
    if status == -signal.SIGXFSZ:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    return Failure(status, log.decode(errors="replace")) if status else None


@contextlib.contextmanager
def _tied_child(
    command: Sequence[str], stdin: IO[bytes], stdout: IO[bytes], seconds: int, folder: str | None
) -> Iterator[subprocess.Popen[bytes]]:
    """A child that outlives neither this block nor this process, however they end.

    It holds one end of a pipe, and the kernel sends it a fatal SIGIO when our end closes.
    """
    theirs, ours = os.pipe()
    with (
        open(theirs, "rb"),
        open(ours, "wb"),
        subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            pass_fds=[theirs],
            cwd=folder,
            # IREE gives its temporary files' names to a shell, so they must have no space.
            env=os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1", "TMPDIR": "."},
        ) as child,
    ):
        try:
            fcntl.fcntl(theirs, fcntl.F_SETOWN, child.pid)
            fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
            resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))
            # A lower limit of the user's own cannot be raised, and serves as well.
            with contextlib.suppress(PermissionError):
                resource.prlimit(child.pid, resource.RLIMIT_CPU, (seconds, seconds + 1))
            yield child
        finally:
            child.kill()
