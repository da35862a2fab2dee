"""A progress bar that suits the place: a widget in a notebook, and a line of text in a terminal."""

import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
FOR_A_TERMINAL = "galenb_for_a_terminal"  # the runner sets this in its kernels' `meta`: nobody sees their widgets
QUIET_SECONDS = 2  # work that is done sooner gets no line of text


def progress(items: Iterable[Item], what: str, total: int) -> Iterator[Item]:
    """Yield the items, while a bar counts them. The bar is gone when they end."""
    if total < 2 or not _in_a_notebook():
        yield from tqdm(items, what, total=total, delay=QUIET_SECONDS, leave=False, mininterval=1)
        return

    from IPython.display import display
    from tqdm.notebook import tqdm as widget_bar

    bar = widget_bar(items, what, total=total, leave=False, display=False)
    view = bar.container.get_view_spec()
    place = display({WIDGET_VIEW: view}, raw=True, display_id=True)  # with no text, so nbval has nothing to compare
    try:
        yield from bar
    finally:
        place.update({}, raw=True)  # or else a saved notebook would keep a widget that no longer exists


def _in_a_notebook() -> bool:
    """Tell whether this is a Jupyter kernel whose widgets someone may see."""
    if "IPython" not in sys.modules:
        return False
    shell: Any = sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel") and FOR_A_TERMINAL not in shell.meta and find_spec("ipywidgets") is not None
