"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError
from .termination import unwinding_on_termination


def as_path(path: str | os.PathLike[str]) -> Path:
    name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    if not name or "\0" in name or name.endswith(os.sep):
        raise InputError(f"the path is {path!r}, but must name a file")
    return Path(os.path.expanduser(name))


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be written, before time is spent on what is to go there."""
    with _reported(path := as_path(path)):
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        folder = Path(os.path.realpath(path)).parent
        if not (path.exists() or folder.is_dir()):
            raise OSError(errno.ENOENT, f"there is no folder '{folder}'")
        if not os.access(path if path.exists() else folder, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place and the mode of `path` if the block succeeds.

    A symbolic link is followed. What is not a regular file, such as a pipe, is written directly.
    """
    check_writable(path := as_path(path))
    with _reported(path):
        is_special = path.exists() and not path.is_file()
        with open(path, "wb") if is_special else _draft_of(Path(os.path.realpath(path))) as file:
            yield file


@contextlib.contextmanager
def open_output(name: str) -> Iterator[BinaryIO]:
    """What a command's `-o` names: a file to replace, or standard output for "-"."""
    if name == "-":
        with _reported("<stdout>"), open(sys.stdout.fileno(), "wb", closefd=False) as file:
            yield file
    else:
        with replacing(name) as draft:
            yield draft


@contextlib.contextmanager
def _reported(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror or error}") from None


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".torch-mlir-pooling-{secrets.token_hex(8)}")
    with unwinding_on_termination():
        try:
            with open(draft, "xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
