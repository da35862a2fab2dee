"""How a notebook opens its cohort, and shows its tables and figures. It writes no file."""

import html
from base64 import b64encode
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any, TypeVar

import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from galenb.cohort import Cohort
from galenb.datasets import load
from galenb.errors import NotApplicable
from galenb.home import locate
from galenb.io import is_study, read_cohort
from galenb.report import outputs

Result = TypeVar("Result")
SCREEN_DPI = 100
PRINT_DPI = 200


def open_cohort(source: str) -> Cohort:
    """The cohort of a study file, or the one that `load` knows by this name."""
    return read_cohort(locate(source)) if is_study(source) else load(source)


class Page:
    """Shows results, each labelled with what it is `about`: a cohort, or some words such as "Published".

    A table or figure is also kept inside the notebook under its name, for `galenb.read_tables` and for the report.
    Once a notebook has a Page, a cell that raises `NotApplicable` says why and ends the run, with no error.
    """

    def __init__(self, about: Cohort | str = "") -> None:
        self.label = about.about.label if isinstance(about, Cohort) else about
        self.cohort_name = about.about.name if isinstance(about, Cohort) else ""
        if shell := get_ipython():
            shell.set_custom_exc((NotApplicable,), _end_the_run)

    def say(self, text: str) -> None:
        """Show a computed sentence, as plain text."""
        display(self._captioned(text), raw=True)

    def finding(self, text: str) -> None:
        """Show a computed sentence that answers the notebook's question. The book's first page gathers these."""
        display(self._captioned(text), metadata={outputs.KEY: self._item("finding", "finding", text)}, raw=True)

    def attempt(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result | None:
        """`function(...)`, for a part that the notebook can do without. If the cohort lacks something, say so: None."""
        try:
            return function(*args, **kwargs)
        except NotApplicable as reason:
            self.say(f"Skipped. {reason}")
            return None

    def table(
        self, table: pd.DataFrame, name: str, caption: str, digits: int = 3, show: bool = True, rebuilds: str = ""
    ) -> None:
        """Show a table and keep it. One that is too long to `show` is kept all the same.

        If it is our version of a part of a paper, `rebuilds` names that part, as in "Table 1".
        """
        flat = outputs.flatten(table)
        if show:
            markup = outputs.rounded(table, digits).to_html(index=any(table.index.names), border=0)
            shown = self._captioned(caption, markup, outputs.rounded(flat, digits).to_string(index=False))
        else:
            shown = self._captioned(f"{caption} It is kept as the table {name!r}, and not shown.")
        item = self._item("table", name, caption) | {"digits": digits, "shown": show, "content": outputs.pack(flat)}
        display(shown, metadata={outputs.KEY: item | {"rebuilds": rebuilds}}, raw=True)

    def figure(self, figure: Figure, name: str, caption: str, rebuilds: str = "") -> None:
        """Show a figure, and keep it for print, as PNG and PDF with its label on it."""
        on_screen = _encoded(figure, "png", SCREEN_DPI)
        stamp = figure.text(0, 0, self.label, va="top", size=7, color="grey", parse_math=False)
        files = {kind: _encoded(figure, kind, PRINT_DPI) for kind in ("png", "pdf")}
        stamp.remove()
        item = self._item("figure", name, caption) | {"files": files, "rebuilds": rebuilds}
        metadata = {"image/png": {"alt": html.escape(self._labelled(caption))}, outputs.KEY: item}
        display({"image/png": on_screen}, metadata=metadata, raw=True)
        self.say(caption)

    def verdicts(self, claims: Iterable[tuple[str, str, str]], name: str = "verdicts") -> None:
        """Show each claim, its verdict and its evidence. The report opens with every table whose name starts so."""
        table = pd.DataFrame(claims, columns=["claim", "verdict", "evidence"])
        if table.empty:
            self.say("None of the claims can be tested on this cohort.")
        else:
            self.table(table, name, "What held on this data.")

    def _item(self, kind: str, name: str, caption: str) -> dict[str, Any]:
        return {"kind": kind, "name": name, "caption": caption, "label": self.label, "cohort": self.cohort_name}

    def _labelled(self, text: str) -> str:
        return f"{self.label}. {text}" if self.label else text

    def _captioned(self, caption: str, markup: str = "", text: str = "") -> dict[str, str]:
        caption = self._labelled(caption)
        body = f"<p>{html.escape(caption)}</p>{markup}"
        body = body.replace("$", "<span>$</span>")  # MathJax pairs no $ across elements
        return {
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>',
            "text/plain": f"{caption}\n{text}".strip(),
        }


def _encoded(figure: Figure, kind: str, dpi: int) -> str:
    file = BytesIO()
    figure.savefig(file, format=kind, dpi=dpi, bbox_inches="tight")
    return b64encode(file.getvalue()).decode()


def _end_the_run(shell: Any, kind: type, reason: NotApplicable, *_: Any, **__: Any) -> None:
    Page().say(f"Skipped. {reason} The rest of this notebook is not run.")
    shell.showtraceback((SystemExit, SystemExit(0), None), exception_only=True)  # papermill's sign for an early end
