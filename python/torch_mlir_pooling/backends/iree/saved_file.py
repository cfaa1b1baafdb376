"""The saved file: IREE's module, byte for byte, and after it a ZIP archive with what `load` needs.

IREE reads a module from its start and a ZIP reader starts at the end, so each finds its own part.
docs/shipping.md describes the format.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...toolchain.files import as_path, replacing
from .platforms import Platform
from .runtime import Program

FORMAT_VERSION = 1
_MANIFEST = "torch-mlir-pooling.json"
# A module is itself a ZIP archive, and the name of its first member stands at this offset.
_FIRST_MEMBER, _FIRST_MEMBER_AT = b"module.fb", 30


class Contents(NamedTuple):
    program: Program
    interface: dict[str, Any]
    state: list[NDArray[Any]]


def write(
    path: str | os.PathLike[str],
    program: Program,
    interface: dict[str, Any],
    state: Sequence[NDArray[Any]],
) -> None:
    """Save a program. If that fails, a file that was at `path` stays as it was."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "platform": asdict(program.platform),
        "module": {
            "size": len(program.flatbuffer),
            "sha256": hashlib.sha256(program.flatbuffer).hexdigest(),
            "entry": program.entry,
            "elements": program.elements,
        },
        "interface": interface,
        "state": [f"state/{number}.npy" for number in range(len(state))],
    }
    with replacing(path) as file:
        file.write(program.flatbuffer)
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in zip(manifest["state"], state, strict=True):
                with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))


def read(path: str | os.PathLike[str]) -> Contents:
    """A file's contents, once it is known to be whole and fit to run on this machine."""
    path = as_path(path)
    try:
        with open(path, "rb") as file:
            head = file.read(_FIRST_MEMBER_AT + len(_FIRST_MEMBER))
            if head[_FIRST_MEMBER_AT:] != _FIRST_MEMBER:
                raise InputError("it is not an IREE module")
            contents = _parse(head + file.read())
        contents.program.session()
    except OSError as error:
        raise InputError(f"cannot load '{path}': {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot load '{path}': {error}") from None
    return contents


def _parse(data: bytes) -> Contents:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if _MANIFEST not in archive.namelist():
            raise InputError("it is cut short, or is a module that torch-mlir-pooling did not save")
        manifest = json.loads(archive.read(_MANIFEST))
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"it has format version {version}, but this torch-mlir-pooling reads only up to "
                f"version {FORMAT_VERSION}. Upgrade torch-mlir-pooling"
            )
        module, platform = manifest["module"], manifest["platform"]
        flatbuffer = data[: module["size"]]
        if hashlib.sha256(flatbuffer).hexdigest() != module["sha256"]:
            raise InputError("it is damaged: the module does not match its checksum")
        program = Program(
            flatbuffer,
            Platform(**platform | {"features": tuple(platform["features"])}),
            module["entry"],
            module["elements"],
        )
        state = [np.load(io.BytesIO(archive.read(name))) for name in manifest["state"]]
        return Contents(program, manifest["interface"], state)
    except InputError:
        raise
    except Exception as error:
        # Damage to an archive's headers can surface as nearly any exception.
        raise InputError(f"it is cut short or damaged ({error})") from None
