"""How many threads IREE runs a model on."""

import os
import re

from ...errors import InputError

# IREE's own limit.
MOST_WORKERS = 64


def check_threads(threads: object) -> None:
    if threads is not None and (type(threads) is not int or threads < 1):
        raise InputError(f"threads is {threads!r}, but must be a whole number of at least 1")


def worker_count(threads: int | None) -> int | None:
    """None leaves it to IREE, which pins a worker to each core that the process may use."""
    if threads is not None:
        return min(threads, MOST_WORKERS)
    # OpenMP takes a count for each level of nesting, and ignores a malformed value.
    asked = re.fullmatch(r"\s*0*([1-9]\d{0,8})\s*(,.*)?", os.environ.get("OMP_NUM_THREADS", ""))
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(asked[1]), MOST_WORKERS) if asked and int(asked[1]) < (usable or 1) else None
