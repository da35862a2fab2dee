"""The threads that numerical libraries start. Their number changes a result's last digits, so we hold it."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, minimize
from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager:
    """Hold every library's pool to one thread."""
    return _pools().limit(limits=1)


@contextmanager
def shared_out(worthwhile: bool) -> Iterator[Callable]:
    """Hold the libraries to one thread, and give a `map` that spends BLAS's others, if that is `worthwhile`.

    Each call of the mapped function then has one thread, so its result is the same however many there are.
    """
    blas = _pools().select(user_api="blas")
    allowed = max((library["num_threads"] for library in blas.info()), default=1)  # some packages bring a serial one
    with one_thread(), ThreadPoolExecutor(allowed) as pool:
        yield pool.map if allowed > 1 and worthwhile else map


def l_bfgs(function: Callable, start: ArrayLike, **arguments: Any) -> OptimizeResult:
    """SciPy's `minimize` by L-BFGS-B, on one thread.

    NumPy and SciPy each bring their own BLAS, whose idle threads spin. Work that alternates between the two, as this
    does, can therefore take ten times as long on several threads as on one.
    """
    with one_thread():
        return minimize(function, start, method="L-BFGS-B", **arguments)


def _pools() -> ThreadpoolController:
    """The pools of every library in this process."""
    return _found(len(sys.modules))


@cache
def _found(n_modules: int) -> ThreadpoolController:
    """Finding them takes as long as a small fit, so they are looked for again only after an import."""
    return ThreadpoolController()
