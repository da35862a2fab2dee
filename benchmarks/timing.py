"""What the timed benchmarks share: how a time is taken, and the row in which it is reported."""

import multiprocessing
import resource
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

KIB = 1024  # bytes; the unit in which Linux gives a peak


class Row(NamedTuple):
    """One line of a table. Times are in seconds."""

    what: str
    ours: float
    peer: float | None = None
    note: str = ""


def best(function: Callable, repeats: int = 3) -> float:
    """The shortest of several calls, in seconds."""
    return min(timeit.repeat(function, number=1, repeat=repeats))


def in_a_fresh_process(function: Callable, *arguments: Any) -> tuple[Any, float]:
    """What the function returns, and the peak memory of the process that ran it, in GB."""
    context = multiprocessing.get_context("forkserver")  # a process that is spawned starts with its parent's peak
    with ProcessPoolExecutor(1, context) as fresh:
        result = fresh.submit(function, *arguments).result()
        usage = fresh.submit(resource.getrusage, resource.RUSAGE_SELF).result()
    return result, usage.ru_maxrss * KIB / 1e9
