"""What the timed benchmarks share: how a time is taken, and the row in which it is reported."""

import multiprocessing
import resource
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple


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
    """What the function returns, and the peak memory of the process that ran it, in GB as Linux counts it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        result = fresh.submit(function, *arguments).result()
        usage = fresh.submit(resource.getrusage, resource.RUSAGE_SELF).result()
    return result, usage.ru_maxrss / 1e6
