"""How many threads IREE runs a model on, and where they run."""

import contextlib
import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError

# IREE's own limit.
MOST_WORKERS = 64
_PROCESS, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")
_CPUS = Path("/sys/devices/system/cpu")
_NAMING_SECONDS = 0.2


def check_threads(threads: object) -> None:
    if threads is not None and (type(threads) is not int or threads < 1):
        raise InputError(f"threads is {threads!r}, but must be a whole number of at least 1")


def worker_count(threads: int | None) -> int | None:
    """None leaves it to IREE, which pins a worker to each core that the process may use."""
    if threads is not None:
        return min(threads, MOST_WORKERS)
    # OpenMP takes a count for each level of nesting, and ignores a malformed value.
    asked = re.fullmatch(r"\s*0*([1-9]\d{0,8})\s*(,.*)?", os.environ.get("OMP_NUM_THREADS", ""))
    limit, cores = min([*_quotas(), int(asked[1]) if asked else MOST_WORKERS]), len(_cores())
    return 1 if cores == 1 else limit if limit < min(cores, MOST_WORKERS) else None


@contextlib.contextmanager
def kept_apart(count: int) -> Iterator[None]:
    """Give each of the workers that start within this its own part of the cores.

    Left free, two often wake on one core. IREE itself would pin those of every process to the same
    first cores, while within a part the system can still find one that is idle.
    """
    earlier, places = _threads(), _cores()
    yield
    if count > len(places):
        places = [{cpu} for core in places for cpu in core]
    if count > len(places) or not earlier:
        return
    deadline = time.monotonic() + _NAMING_SECONDS
    # A thread takes a moment to name itself.
    while len(workers := _workers_among(_threads() - earlier)) < count:
        if time.monotonic() > deadline:
            return
        time.sleep(1e-4)
    for number, worker in enumerate(workers[:count]):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(worker, set().union(*places[number::count]))


class Race:
    """Finds out from the first calls of one size whether they are quicker with no workers.

    Waking those and waiting for them takes some 50 microseconds, which is more than a small pool.
    """

    _CALLS = 8
    # Waking the workers cannot outweigh what they save on a call that takes longer than this.
    _LONG_SECONDS = 200e-6

    def __init__(self) -> None:
        self.is_alone, self.is_over = False, False
        self._shared: list[float] = []
        self._alone: list[float] = []

    def note(self, was_alone: bool, seconds: float) -> None:
        (self._alone if was_alone else self._shared).append(seconds)
        if len(self._shared) < self._CALLS:
            return
        # The first call of each kind finds nothing in the caches.
        shared, alone = min(self._shared), min(self._alone[1:], default=0)
        if shared > 2 * self._LONG_SECONDS or alone > 2 * self._LONG_SECONDS:
            self.is_alone, self.is_over = False, True
        elif len(self._alone) >= self._CALLS:
            self.is_alone, self.is_over = alone <= min(shared, self._LONG_SECONDS), True
        else:
            self.is_alone = True


def _cores() -> list[set[int]]:
    """The logical CPUs that this thread may use, by the core that they share."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores: dict[str | int, set[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)) if has_affinity else range(os.cpu_count() or 1):
        siblings = _text(_CPUS / f"cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings or cpu, set()).add(cpu)
    return list(cores.values())


def _quotas() -> Iterator[int]:
    """How many CPUs' time each control group round this process allows, in either version."""
    for line in _text(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        # A container has its own group as the root, though it may be told the host's path.
        for group in (Path(path.lstrip("/")), *Path(path.lstrip("/")).parents):
            text = " ".join(_text(_CGROUPS / controllers / group / name) for name in names)
            if limit := re.fullmatch(r"([1-9]\d*) ([1-9]\d*)", text):
                yield math.ceil(int(limit[1]) / int(limit[2]))


def _threads() -> set[int]:
    return {int(path.name) for path in _PROCESS.glob("task/*")}


def _workers_among(threads: set[int]) -> list[int]:
    names = {n: _text(_PROCESS / f"task/{n}/comm") for n in threads}
    return sorted(n for n in threads if names[n].startswith("iree-worker"))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
