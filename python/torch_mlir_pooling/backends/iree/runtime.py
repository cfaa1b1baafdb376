"""Running a compiled module, with IREE's runtime and NumPy alone."""

from __future__ import annotations

import io
import time
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from ...errors import InputError
from ...extras import require
from ..calling.operands import Operand
from .devices import device_named
from .platforms import Platform
from .sites import Site
from .workers import Race

require("iree.runtime", "running a model on IREE")

from dataclasses import dataclass

from .opening import open_device, status_text
from .session import Code, Entry, Session, read_code, sizes_of

__all__ = ["ENTRY", "STATELESS_ENTRY", "Program", "open_device", "recorded_calls"]

ENTRY = "main"
# A model with state has this function too, which takes the state and returns the next one.
STATELESS_ENTRY = "step"

# A list that is set here gets each call of a program, with its operands.
recorded_calls: ContextVar[list[tuple[Program, Sequence[Operand]]] | None] = ContextVar(
    "recorded_calls", default=None
)

# A program remembers for so many sizes of operands whether they gain from workers.
_MOST_RACES = 256


@dataclass(eq=False)
class Program:
    """A compiled module, as a function of operands. It keeps nothing from call to call.

    `elements` has the MLIR element type of each operand, or None for a scalar. `threads` is the
    number of a CPU's workers, and counts from when the program is loaded. `sites` name the user's
    files, so only the process that compiled the program has them. The operands at the positions
    `unaligned` may lie at any multiple of their elements' size.
    """

    code: Code
    platform: Platform
    entry: str
    elements: Sequence[str | None]
    threads: int | None = None
    sites: Sequence[Site] = ()
    unaligned: Sequence[int] = ()

    def __post_init__(self) -> None:
        self._session: Session | None = None
        self._races: dict[tuple[Any, ...], Race] = {}

    def __call__(self, operands: Sequence[Operand]) -> list[Operand]:
        if (calls := recorded_calls.get()) is not None:
            calls.append((self, operands))
        session = self.session()
        if not session.device.has_workers:
            return session.call(operands)
        sizes = sizes_of(operands)
        if (race := self._races.get(sizes)) is None:
            if len(self._races) >= _MOST_RACES:
                self._races = {}
            race = self._races[sizes] = Race()
        if is_alone := race.is_alone:
            session = session.without_workers
        if race.is_over:
            return session.call(operands)
        start = time.perf_counter()
        results = session.call(operands)
        race.note(is_alone, time.perf_counter() - start)
        return results

    def session(self) -> Session:
        """The program on its device. It is loaded on first use, and again after a fork."""
        if self._session is None or self._session.device.is_inherited:
            self.platform.check_host()
            self._races = {}
            device = open_device(self.platform.device, self.threads)
            entry = Entry(self.entry, self.elements, self.unaligned)
            try:
                with device.access():
                    self._session = Session(self.code, entry, device)
            except (RuntimeError, ValueError) as error:
                has_options = bool(device_named(self.platform.device).optional_types)
                raise InputError(
                    f"IREE's runtime cannot load the model, which is for {self.platform}: "
                    f"{status_text(error)}"
                    + ". This GPU may lack one of its types, such as float64 or float16"
                    * has_options
                ) from None
        return self._session

    @property
    def flatbuffer(self) -> bytes:
        return self.code.tobytes()

    def __deepcopy__(self, memo: object) -> Program:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None, "_races": {}, "sites": ()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        data = self.code.data if "code" in state else vars(self).pop("flatbuffer")
        self.code = read_code(io.BytesIO(data), len(data))
