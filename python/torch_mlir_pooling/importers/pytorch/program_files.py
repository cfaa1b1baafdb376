"""Reading a program that `torch.export.save` wrote."""

import contextlib
import logging
import os
import zipfile

import torch
from torch.export import ExportedProgram

from ...errors import InputError
from ...extras import require
from ...torch_internals import register_quantized_ops


def read_program(path: str | os.PathLike[str]) -> ExportedProgram:
    _register_ops(path)
    # PyTorch logs the real cause with a traceback, and then raises an error that only points there.
    causes: list[BaseException | None] = []

    def keep_cause(record: logging.LogRecord) -> bool:
        if record.exc_info:
            causes.append(record.exc_info[1])
        return not record.exc_info

    logger = logging.getLogger("torch.export")
    logger.addFilter(keep_cause)
    try:
        return torch.export.load(path)
    except Exception as error:
        cause = causes[0] if causes else error
        while cause and cause.__cause__:
            cause = cause.__cause__
        raise InputError(
            f"cannot load '{path}' as a program saved by torch.export.save: {cause}"
        ) from None
    finally:
        logger.removeFilter(keep_cause)


def _register_ops(path: str | os.PathLike[str]) -> None:
    """PyTorch can load only ops that some import has registered. torchvision's is a slow one."""
    register_quantized_ops()
    # What is wrong with the file is for PyTorch to say.
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        graphs = (archive.read(name) for name in archive.namelist() if name.endswith(".json"))
        if any(b"torch.ops.torchvision." in graph for graph in graphs):
            require("torchvision", f"'{path}', which holds torchvision's ops,")
