"""Timing one function."""

import statistics
import time

THREADS = 2


def microseconds(function, seconds: float = 0.25) -> float:
    """The median time of a call, after a warm-up."""
    for budget, least in ((seconds / 5, 1), (seconds, 5)):
        times, deadline = [], time.perf_counter() + budget
        while len(times) < least or time.perf_counter() < deadline:
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6
