"""How a notebook opens its cohort, and shows its tables and figures. It writes no file."""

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
from galenb.report import markup, outputs

Result = TypeVar("Result")
SCREEN_DPI = 100
PRINT_DPI = 200


def open_cohort(source: str) -> Cohort:
    """The cohort of a study file, or the one that `load` knows by this name."""
    return read_cohort(locate(source)) if is_study(source) else load(source)


class Page:
    """Show a notebook's results, each with a badge that says what it is about.

    A table or figure is also kept inside the notebook under its name, for `galenb.read_tables` and for the book.
    Once a notebook has a Page, a cell that raises `NotApplicable` says why and ends the run, with no error.

    Parameters
    ----------
    about : Cohort or str, default=""
        A cohort, or some words that begin with "Real", "Simulated" or "Published".

    Examples
    --------
    >>> import galenb
    >>> Page(galenb.load("oasis2")).provenance, Page("Simulated worlds").provenance
    ('real', 'simulated')
    """

    def __init__(self, about: Cohort | str = "") -> None:
        if isinstance(about, Cohort):
            self.label = about.about.label
            self.cohort_name = about.about.name
            self.provenance = "simulated" if about.about.simulated else "real"
        else:
            self.label = about
            self.cohort_name = ""
            self.provenance = next((kind for kind in markup.PROVENANCE_COLOURS if about.lower().startswith(kind)), "")
        if shell := get_ipython():
            shell.set_custom_exc((NotApplicable,), _end_the_run)

    def say(self, text: str) -> None:
        """Show a computed sentence.

        Parameters
        ----------
        text : str
            It is shown as it is, and never read as Markdown or HTML.
        """
        display(self._captioned(text), raw=True)

    def finding(self, text: str) -> None:
        """Show a computed sentence that answers the notebook's question. The book's first page links to it.

        Parameters
        ----------
        text : str
            As for `say`.
        """
        self._say_and_keep("finding", text)

    def attempt(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result | None:
        """Run a part that the notebook can do without. If the cohort lacks something for it, say so and go on.

        Parameters
        ----------
        function : callable
            The part to run.
        *args, **kwargs
            Its arguments.

        Returns
        -------
        result : object or None
            What the function gave, or None if it raised `NotApplicable`.
        """
        try:
            return function(*args, **kwargs)
        except NotApplicable as reason:
            self.say(f"Skipped. {reason}")
            return None

    def table(
        self, table: pd.DataFrame, name: str, caption: str, digits: int = 3, show: bool = True, rebuilds: str = ""
    ) -> None:
        """Show a table, and keep it inside the notebook.

        Parameters
        ----------
        table : DataFrame
            Aggregates only, never participants' rows. Its index is kept if it has a name.
        name : str
            By which `galenb.read_tables` gives it back.
        caption : str
            The sentence above it.
        digits : int, default=3
            The decimals that are shown. The kept table has them all.
        show : bool, default=True
            False suits a long table, which is then only kept.
        rebuilds : str, default=""
            The part of a paper of which this is our version, such as "Table 1".
        """
        flat = outputs.flatten(table)
        if show:
            as_html = outputs.rounded(table, digits).to_html(index=any(table.index.names), border=0)
            as_text = outputs.rounded(flat, digits).to_string(index=False)
            shown = self._captioned(caption, rebuilds, markup.scrolling(as_html), as_text)
        else:
            shown = self._captioned(f"{caption} Kept as the table {name!r}.", rebuilds)
        item = self._item("table", name, caption, rebuilds)
        item |= {"digits": digits, "shown": show, "content": outputs.pack(flat)}
        display(shown, metadata={outputs.KEY: item}, raw=True)

    def figure(self, figure: Figure, name: str, caption: str, rebuilds: str = "") -> None:
        """Show a figure, and keep it for print, as PNG and PDF with its label on it.

        Parameters
        ----------
        figure : matplotlib Figure
            The finished figure.
        name, caption, rebuilds : str
            As for `table`.
        """
        on_screen = _encoded(figure, "png", SCREEN_DPI)
        stamp = figure.text(0, 0, self.label, va="top", size=7, color="grey", parse_math=False)
        files = {kind: _encoded(figure, kind, PRINT_DPI) for kind in ("png", "pdf")}
        stamp.remove()
        item = self._item("figure", name, caption, rebuilds) | {"files": files}
        metadata = {"image/png": {"alt": markup.attribute(self._labelled(caption))}, outputs.KEY: item}
        display({"image/png": on_screen}, metadata=metadata, raw=True)
        display(self._captioned(caption, rebuilds), raw=True)

    def verdicts(self, claims: Iterable[tuple[str, str, str]], name: str = "verdicts") -> None:
        """Show each claim with its verdict and its evidence.

        Parameters
        ----------
        claims : iterable of (str, str, str)
            Each claim, its verdict and its evidence, in words.
        name : str, default="verdicts"
            The book's first page lists each table whose name starts with "verdicts".
        """
        table = pd.DataFrame(claims, columns=["claim", "verdict", "evidence"])
        if table.empty:
            self.say("None of the claims can be tested on this cohort.")
        else:
            self.table(table, name, "What held on this data.")

    def _say_and_keep(self, kind: str, text: str) -> None:
        display(self._captioned(text), metadata={outputs.KEY: self._item(kind, kind, text)}, raw=True)

    def _item(self, kind: str, name: str, caption: str, rebuilds: str = "") -> dict[str, Any]:
        about = {"label": self.label, "cohort": self.cohort_name, "provenance": self.provenance}
        return {"kind": kind, "name": name, "caption": caption, "rebuilds": rebuilds} | about

    def _labelled(self, text: str) -> str:
        return f"{self.label}. {text}" if self.label else text

    def _captioned(self, caption: str, rebuilds: str = "", as_html: str = "", as_text: str = "") -> dict[str, str]:
        """Make the two forms of an output: a caption, and whatever stands under it."""
        paragraph = markup.caption(self._item("caption", "", caption, rebuilds))
        return {
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{paragraph}{as_html}</div>',
            "text/plain": f"{self._labelled(caption)}\n{as_text}".strip(),
        }


def _encoded(figure: Figure, kind: str, dpi: int) -> str:
    file = BytesIO()
    figure.savefig(file, format=kind, dpi=dpi, bbox_inches="tight")
    return b64encode(file.getvalue()).decode()


def _end_the_run(shell: Any, kind: type, reason: NotApplicable, *_: Any, **__: Any) -> None:
    Page()._say_and_keep("early end", f"Skipped. {reason} The rest of this notebook is not run.")
    shell.showtraceback((SystemExit, SystemExit(0), None), exception_only=True)  # papermill's sign for an early end
