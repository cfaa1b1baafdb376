"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | bytes | os.PathLike) or not os.fspath(path):
        raise InputError(f"path is {path!r}, but must name a file")
    return Path(os.path.expanduser(os.fsdecode(path)))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place and the mode of `path` if the block succeeds.

    A symbolic link is followed. What is not a regular file, such as a pipe, is written directly.
    """
    path = as_path(path)
    try:
        is_special = path.exists() and not path.is_file()
        with open(path, "wb") if is_special else _draft_of(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror or error}") from None


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = path.with_name(f".torch-mlir-pooling-{secrets.token_hex(8)}")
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
