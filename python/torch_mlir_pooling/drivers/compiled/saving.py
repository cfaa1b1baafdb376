"""Keeping a compiled model beyond its process."""

import os
from typing import NoReturn

from ...backends.calling.caller import Caller
from ...errors import InputError
from .options import Options


def save(caller: Caller | None, options: Options, path: str | os.PathLike[str]) -> None:
    if caller is None or options.backend != "iree":
        raise InputError(
            f'a model compiled with backend="{options.backend}" cannot be saved, since its code '
            'lives only in this process: compile it with backend="iree"'
        )
    from ...backends.iree import saved_file

    saved_file.save(caller, path)


def refuse_pickling() -> NoReturn:
    raise InputError(
        "a compiled model cannot be pickled, since it holds machine code that is loaded in this "
        'process. Compile it with backend="iree", call its save(path) and read that file with '
        "torch_mlir_pooling.load, or pickle the original model and compile it where it is needed"
    )
