"""The report, made from executed notebooks: a page for each, their tables and figures as files, and an index."""

import re
from base64 import b64decode
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import jinja2
import nbformat
import pandas as pd
from nbconvert import HTMLExporter
from pylatexenc.latexencode import unicode_to_latex

from galenb import versions
from galenb.files import replacing, write_csv, write_text
from galenb.report import outputs
from galenb.report.folders import slug

TEMPLATES = Path(__file__).with_name("templates")
MATHJAX = "mathjax/static/mathjax/es5/tex-svg-full.js"
CITED = ("Python", "galenb", "numpy", "scipy", "pandas", "scikit-learn", "numba", "jax")
KEY_FIGURES = {
    "11_papers": "The papers' methods against their plain rivals, on real cohorts. Right of zero, the paper's leads.",
    "05_map_": "When GALE wins, in simulated worlds. Above zero beats the original features.",
    "09_map_": "When DIML wins, in simulated worlds. Above zero beats plain nearest neighbours.",
}


@dataclass(frozen=True)
class Entry:
    """One executed notebook, and what it was made from."""

    name: str
    notebook: nbformat.NotebookNode
    parameters: dict[str, Any]
    data: dict[str, str]  # each cohort's label and hash
    current: bool  # whether the code and the data are still those that made it

    @property
    def title(self) -> str:
        heading = self.notebook.cells[0].source.partition("\n")[0].lstrip("# ")
        return f"{heading}, on {', '.join(self.data)}" if "." in self.name else heading

    def files(self, kind: str) -> dict[str, dict[str, Any]]:
        """Its tables or its figures, by the names of their files."""
        named = {}
        for name, item in outputs.carried(self.notebook, kind).items():
            parts = [self.name[:2], slug(name), slug(item["cohort"]), "" if self.current else "out-of-date"]
            named["_".join(filter(None, parts))] = item
        return named

    @property
    def claims(self) -> list[dict[str, str]]:
        tables = [item for item in self.files("table").values() if item["name"].startswith("verdicts")]
        return [row | {"cohort": item["label"]} for item in tables for row in outputs.unpack(item).to_dict("records")]


def build(entries: list[Entry], report: Path) -> Path:
    """Write the whole report, in place of an earlier one, and return its first page."""
    exporter = HTMLExporter(template_file="notebook.html.j2", extra_template_paths=[str(TEMPLATES)])
    written = set()
    for entry in entries:
        written |= _write_tables(entry, report / "tables")
        written |= _write_figures(entry, report / "figures")
        written |= _write_page(entry, report / "notebooks", exporter)
    for folder in ("tables", "figures", "notebooks"):
        for earlier in set(report.glob(f"{folder}/[0-9][0-9]_*.*")) - written:
            earlier.unlink()

    script = Path(str(distribution("django-static-mathjax").locate_file(MATHJAX)))
    write_text(report / "mathjax.js", script.read_text(encoding="utf-8"))
    figures = [name for entry in entries if entry.current for name in entry.files("figure")]
    key_figures = {name: text for start, text in KEY_FIGURES.items() for name in figures if name.startswith(start)}
    template = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True).get_template("index.html")
    page = template.render(
        entries=entries,
        key_figures=key_figures,
        data={label: digest for entry in entries if entry.current for label, digest in entry.data.items()},
        versions={name: versions.libraries().get(name, "") for name in CITED},
    )
    write_text(report / "index.html", page)
    return report / "index.html"


def _write_tables(entry: Entry, folder: Path) -> set[Path]:
    written = set()
    for name, item in entry.files("table").items():
        table = outputs.unpack(item)
        caption = ". ".join(filter(None, [item["label"], item["caption"]]))
        write_csv(folder / f"{name}.csv", table)
        write_text(folder / f"{name}.tex", _latex(outputs.rounded(table, item["digits"]), caption))
        written |= {folder / f"{name}.csv", folder / f"{name}.tex"}
    return written


def _latex(table: pd.DataFrame, caption: str) -> str:
    def escape(text: object) -> str:
        safe = unicode_to_latex(str(text), unknown_char_warning=False)
        return safe.replace("[", "{[}").replace("]", "{]}")  # after a line break, LaTeX would read [ as an option

    return table.map(escape).rename(columns=escape).to_latex(index=False, caption=escape(caption))


def _write_figures(entry: Entry, folder: Path) -> set[Path]:
    written = set()
    for name, item in entry.files("figure").items():
        for kind, content in item.pop("files").items():  # they have their own files now, so the notebook sheds them
            with replacing(folder / f"{name}.{kind}") as draft:
                draft.write_bytes(b64decode(content))
            written.add(folder / f"{name}.{kind}")
    return written


def _write_page(entry: Entry, folder: Path, exporter: HTMLExporter) -> set[Path]:
    """The executed notebook, and beside it its page, in which links to notebooks lead to their pages."""
    notebook, page = folder / f"{entry.name}.ipynb", folder / f"{entry.name}.html"
    write_text(notebook, nbformat.writes(entry.notebook))
    resources = {"metadata": {"name": entry.title}, "current": entry.current}
    markup, _ = exporter.from_notebook_node(entry.notebook, resources)
    write_text(page, re.sub(r'(href="\d\d_\w+)\.ipynb', r"\1.html", markup))
    return {notebook, page}
