"""The threads that numerical libraries start. Their number changes a result's last digits, so we hold it."""

import sys
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def thread_pools() -> ThreadpoolController:
    """The pools of every library in this process."""
    return _found(len(sys.modules))


def one_thread() -> AbstractContextManager:
    """Hold every pool to one thread.

    NumPy and SciPy each bring their own BLAS, whose idle threads spin. Work that alternates between the two, as
    L-BFGS does, can therefore take ten times as long on several threads as on one.
    """
    return thread_pools().limit(limits=1)


@cache
def _found(n_modules: int) -> ThreadpoolController:
    """Finding them takes as long as a small fit, so they are looked for again only after an import."""
    return ThreadpoolController()
