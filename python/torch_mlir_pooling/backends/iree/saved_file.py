"""The saved file: IREE's module, byte for byte, and after it a ZIP archive with what `load` needs.

IREE reads a module from its start and a ZIP reader starts at the end, so each finds its own part.
docs/shipping.md describes the format.
"""

import hashlib
import io
import json
import os
import zipfile
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, public_entry
from ..calling.caller import Caller
from ..calling.operands import to_array, to_operand
from ..calling.signature import Signature
from ..files import as_path, replacing
from .platforms import Platform
from .runtime import Program
from .session import read_code
from .workers import check_threads

FORMAT_VERSION = 1
MANIFEST = "torch-mlir-pooling.json"
# A module is itself a ZIP archive, and the name of its first member stands at this offset.
_FIRST_MEMBER, _FIRST_MEMBER_AT = b"module.fb", 30


def save(model: Caller, path: str | os.PathLike[str]) -> None:
    """Save a model with its present state. If that fails, a file at `path` stays as it was."""
    program = model.executable
    assert isinstance(program, Program)
    manifest = _manifest(program, model.signature)
    with replacing(path) as file:
        file.write(program.code.data)
        with zipfile.ZipFile(file, "w") as archive:
            for number, buffer in enumerate(model.state):
                member = zipfile.ZipInfo(_state_name(number))
                with archive.open(member, "w", force_zip64=True) as stream:
                    np.save(stream, to_operand(buffer), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)


@public_entry
def load(
    path: str | os.PathLike[str], *, device: str | None = None, threads: int | None = None
) -> Caller:
    """The model that `save` or `torch-mlir-pooling compile` wrote to `path`.

    It takes the model's own arguments, and checks them. NumPy arrays give arrays, and tensors give
    tensors. `device`, if given, must be the one that it was compiled for, and `threads` limits the
    workers on a CPU. The file holds machine code, so load only one that you trust.
    """
    check_threads(threads)
    path = as_path(path)
    try:
        with open(path, "rb") as file:
            head = file.read(_FIRST_MEMBER_AT + len(_FIRST_MEMBER))
            if head[_FIRST_MEMBER_AT:] != _FIRST_MEMBER:
                raise InputError("it is not a .vmfb file that torch-mlir-pooling saved")
            seekable = file if file.seekable() else io.BytesIO(head + file.read())
            program, signature, state = _parse(seekable)
        if device not in (None, program.platform.device):
            raise InputError(
                f'it was compiled for device="{program.platform.device}", but device is {device!r}'
            )
        program.threads = threads
        program.session()
    except OSError as error:
        raise InputError(f"cannot load '{path}': {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot load '{path}': {error}") from None
    return Caller(signature, program, state, program.platform.device)


def _state_name(number: int) -> str:
    return f"state/{number}.npy"


def _manifest(program: Program, signature: Signature) -> str:
    def refuse(value: object) -> None:
        raise InputError(
            f"the model cannot be saved: it takes or returns {value!r}, but a file can hold only "
            "tensors, numbers, strings and None"
        )

    manifest = {
        "format_version": FORMAT_VERSION,
        "platform": asdict(program.platform),
        "module": {
            "size": len(program.code),
            "sha256": hashlib.sha256(program.code.data).hexdigest(),
            "entry": program.entry,
            "elements": program.elements,
            "unaligned": program.unaligned,
        },
        "signature": signature.to_json(),
    }
    return json.dumps(manifest, indent=1, default=refuse)


def _parse(file: io.BufferedIOBase) -> tuple[Program, Signature, list[NDArray[Any]]]:
    """IREE trusts the module that it is given, so everything is checked before it sees a byte."""
    try:
        archive = zipfile.ZipFile(file)
        if MANIFEST not in archive.namelist():
            raise InputError("it is cut short, or is a module that torch-mlir-pooling did not save")
        manifest = json.loads(archive.read(MANIFEST))
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"it has format version {version}, but this torch-mlir-pooling reads only up to "
                f"version {FORMAT_VERSION}. Upgrade torch-mlir-pooling"
            )
        module = manifest["module"]
        size = min(module["size"], file.seek(0, os.SEEK_END))
        file.seek(0)
        if hashlib.sha256((code := read_code(file, size)).data).hexdigest() != module["sha256"]:
            raise InputError("it is damaged: the module does not match its checksum")
        platform = Platform(**manifest["platform"])
        signature = Signature.from_json(manifest["signature"])
        state = [
            to_array(np.load(io.BytesIO(archive.read(_state_name(number)))), slot.dtype)
            for number, slot in enumerate(signature.state)
        ]
        entry, elements = module["entry"], module["elements"]
        unaligned = module.get("unaligned", ())
        return Program(code, platform, entry, elements, unaligned=unaligned), signature, state
    except InputError:
        raise
    except Exception as error:
        # Damage to an archive's headers can surface as nearly any exception.
        raise InputError(f"it is cut short or damaged ({error})") from None
