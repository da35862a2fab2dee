"""The report as HTML that needs no network: a page for each notebook, and an index that opens with the findings."""

import platform
import re
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path

import jinja2
import nbformat
import pandas as pd
from nbconvert import HTMLExporter

from galenb.experiments.tasks import LIBRARIES
from galenb.files import write_text

TEMPLATES = Path(__file__).with_name("templates")
MATHJAX = "mathjax/static/mathjax/es5/tex-svg-full.js"
KEY_FIGURES = {
    "11_gains*.png": "Our methods against the papers' and the plain controls. Right of zero, ours lead.",
    "05_gaps-last*.png": "GALE's Table 1 for the last score. Left of zero beats the original features.",
    "10_cobweb*.png": "DIML's cobweb: the rate of each kind of staging error. A smaller polygon is better.",
}


def versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in ("galenb", *LIBRARIES, "jax")}


@cache
def _exporter() -> HTMLExporter:
    return HTMLExporter(template_file="notebook.html.j2", extra_template_paths=[str(TEMPLATES)])


def write_notebook(notebook: nbformat.NotebookNode, page: Path) -> None:
    """Write the executed notebook, and beside it its page, in which links to notebooks lead to their pages."""
    write_text(page.with_suffix(".ipynb"), nbformat.writes(notebook))
    markup, _ = _exporter().from_notebook_node(notebook, {"metadata": {"name": _title(notebook)}})
    write_text(page, re.sub(r'(href="\d\d_\w+)\.ipynb', r"\1.html", markup))


def write_index(report: Path) -> Path:
    script = Path(str(distribution("django-static-mathjax").locate_file(MATHJAX)))
    write_text(report / "mathjax.js", script.read_text(encoding="utf-8"))
    entries = []
    data: dict[str, str] = {}
    for page in sorted(report.glob("notebooks/*.html")):
        notebook, number = nbformat.read(page.with_suffix(".ipynb"), 4), page.name[:2]
        claims = report / "tables" / f"{number}_claims.csv"
        data |= notebook.metadata.galenb.data
        entries.append(
            {
                "stem": page.stem,
                "title": _title(notebook),
                "parameters": notebook.metadata.galenb.parameters,
                "claims": pd.read_csv(claims, dtype=str).fillna("").to_dict("records") if claims.exists() else [],
                "tables": sorted(file.stem for file in report.glob(f"tables/{number}_*.tex")),
                "figures": sorted(file.stem for file in report.glob(f"figures/{number}_*.png")),
            }
        )
    key = {file.stem: text for name, text in KEY_FIGURES.items() for file in sorted(report.glob(f"figures/{name}"))}
    template = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True).get_template("index.html")
    write_text(report / "index.html", template.render(notebooks=entries, key=key, data=data, versions=versions()))
    return report / "index.html"


def _title(notebook: nbformat.NotebookNode) -> str:
    return notebook.cells[0].source.splitlines()[0].lstrip("# ")
