"""The threads that numerical libraries start. Their number changes a result's last digits, so we hold it."""

import sys
from functools import cache

from threadpoolctl import ThreadpoolController


def thread_pools() -> ThreadpoolController:
    """The pools of every library in this process."""
    return _found(len(sys.modules))


@cache
def _found(n_modules: int) -> ThreadpoolController:
    """Finding them takes as long as a small fit, so they are looked for again only after an import."""
    return ThreadpoolController()
