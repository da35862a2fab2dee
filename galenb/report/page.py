"""A notebook's link to the report: it opens the cohorts, and shows and saves each table and figure."""

import html
import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

import galenb
from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.files import replacing, write_csv, write_text
from galenb.io import is_study
from galenb.report.folders import Folders, slug

LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "γ": r"$\gamma$",
    "δ": r"$\delta$",
    "μ": r"$\mu$",
    "ρ": r"$\rho$",
    "−": "$-$",
    "→": r"$\to$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
}


def open_cohort(source: str) -> Cohort:
    """The cohort of a study file, or the one that `load` knows by this name."""
    return galenb.read_cohort(source) if is_study(source) else galenb.load(source)


class Page:
    """One notebook's output. `cohort` and `also` are each a name for `load` or a study file; `also` may be empty."""

    def __init__(self, number: str, cohort: str = "", also: str = "") -> None:
        self.number = number
        self.folders = Folders.of(cohort)
        self.cohorts = [open_cohort(source) for source in dict.fromkeys([cohort, also]) if source]
        self.current: Cohort | None = None
        self.claims: list[pd.DataFrame] = []
        os.environ["GALENB_CACHE"] = str(self.folders.private / "cache")

    @contextmanager
    def about(self, cohort: Cohort) -> Iterator[None]:
        """Label all that is shown inside with this cohort. Where the cohort lacks something, say so and go on."""
        self.current = cohort
        try:
            yield
        except NotApplicable as reason:
            self.say(f"Skipped. {reason}")
        finally:
            self.current = None

    def say(self, text: str) -> None:
        """Show a computed sentence, as plain text."""
        self._show(text)

    def table(self, table: pd.DataFrame, name: str, caption: str, digits: int = 3, show: bool = True) -> None:
        """Show a table, and save it as CSV and LaTeX. A named index is kept; any other is left out."""
        indexed = any(table.index.names)
        flat = table.set_axis([" ".join(map(str, c)).strip() if isinstance(c, tuple) else c for c in table], axis=1)
        flat = flat.reset_index(drop=not indexed)
        write_csv(self._path("tables", name, "csv"), flat)

        def text(value: object) -> str:
            if isinstance(value, float) and value == value:
                return f"{round(value, digits) + 0.0:.{digits}f}"
            return "" if pd.isna(value) else str(value)

        write_text(self._path("tables", name, "tex"), _latex(flat.map(text), self._label(caption)))
        if show:
            self._show(caption, table.map(text).to_html(index=indexed, border=0), flat.map(text).to_string(index=False))

    def figure(self, figure: Figure, name: str, caption: str) -> None:
        """Show a figure, and save it as PNG and PDF with the cohort's name on it."""
        picture = BytesIO()
        figure.savefig(picture, format="png", dpi=100, bbox_inches="tight")
        alt = {"image/png": {"alt": html.escape(self._label(caption))}}
        display({"image/png": b64encode(picture.getvalue()).decode()}, metadata=alt, raw=True)
        self._show(caption)
        if self.current is not None:
            figure.text(0, 0, self.current.about.label, va="top", size=7, color="grey", parse_math=False)
        for kind in ("png", "pdf"):
            with replacing(self._path("figures", name, kind)) as draft:
                figure.savefig(draft, format=kind, dpi=200, bbox_inches="tight")

    def verdicts(self, claims: pd.DataFrame) -> None:
        """Show which claims held, from the columns "claim", "verdict" and "evidence". The report opens with them.

        Outside `about`, a column "cohort" must say what data they rest on.
        """
        claims = claims if self.current is None else claims.assign(cohort=self.current.about.label)
        where = f"{', '.join(claims.cohort.unique())}. " if self.current is None else ""
        self.table(claims.drop(columns="cohort"), "verdicts", f"{where}What held on this data.")
        self.claims.append(claims)
        write_csv(self.folders.report / "tables" / f"{self.number}_claims.csv", pd.concat(self.claims))

    def _label(self, text: str) -> str:
        return text if self.current is None else f"{self.current.about.label}. {text}"

    def _show(self, caption: str, markup: str = "", text: str = "") -> None:
        caption = self._label(caption)
        safe = html.escape(caption).replace("$", "<span>$</span>")  # MathJax pairs no $ across elements
        markup = markup.replace("$", "<span>$</span>")
        page = f'<div class="tex2jax_ignore mathjax_ignore"><p>{safe}</p>{markup}</div>'
        display({"text/html": page, "text/plain": f"{caption}\n{text}".strip()}, raw=True)

    def _path(self, kind: str, name: str, suffix: str) -> Path:
        cohort = "" if self.current is None else f"_{slug(self.current.about.name)}"
        return self.folders.report / kind / f"{self.number}_{slug(name)}{cohort}.{suffix}"


def _latex(table: pd.DataFrame, caption: str) -> str:
    escape = str.maketrans(LATEX)
    safe = table.map(lambda cell: cell.translate(escape)).rename(columns=lambda name: str(name).translate(escape))
    return safe.to_latex(index=False, caption=caption.translate(escape))
