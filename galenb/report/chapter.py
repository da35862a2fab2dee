"""Turning an executed notebook into the source of its page, which is a notebook too."""

import re
from copy import deepcopy
from dataclasses import replace

import nbformat
from nbformat import NotebookNode

from galenb.report import downloads, markup, outputs
from galenb.report.entry import Entry, Result, anchor

# A cell's tag, with the tag by which myst-nb folds it and the words on the fold.
FOLDS = {"solution": ("hide-cell", "the solution"), "setup": ("hide-input", "the code")}
OUT_OF_DATE = "Out of date: the code or the data have changed since this page was made."


def source(entry: Entry, entries: list[Entry], contents: str = "", is_copy: bool = False) -> bytes:
    """Make the page of one of the book's `entries`.

    With the book's `contents`, it is the first page, which stands a folder higher than the other notebooks. Its page
    among those `is_copy`, and is kept out of the contents and the search.
    """
    top = "" if contents else "../"
    entry = replace(entry, notebook=deepcopy(entry.notebook))
    results = {id(result.item): result for kind in ("table", "figure", "finding") for result in entry.results(kind)}

    cells = _cells_that_ran(entry.notebook)
    for cell in cells:
        if cell.cell_type == "code":
            cell.outputs = _shown(cell.outputs, results, top)
            _fold(cell)
        elif contents:
            cell.source = re.sub(r"\]\((?=\d\d_)", "](notebooks/", cell.source).replace("](../", "](")

    title = f"# {entry.title}\n\n{_under_the_title(entry, entries, top)}\n\n{contents}"
    if entry.heading:
        cells[0].source = cells[0].source.partition("\n")[2]
    cells.insert(0, nbformat.v4.new_markdown_cell(title))
    if is_copy:
        entry.notebook.metadata |= {"orphan": True, "nosearch": True}
    entry.notebook.cells = cells
    for position, cell in enumerate(cells):
        cell.id = f"cell-{position}"  # ids are drawn at random, which would make an equal page look new
    return nbformat.writes(entry.notebook).encode()


def _cells_that_ran(notebook: NotebookNode) -> list[NotebookNode]:
    """Leave out all that follows an early end. Its prose would speak of results that were never computed."""
    cells = []
    for cell in notebook.cells:
        cells.append(cell)
        if outputs.carried({"cells": [cell]}, "early end"):
            break
    return cells


def _under_the_title(entry: Entry, entries: list[Entry], top: str) -> str:
    """Link to the notebook's file and to its other runs, and warn if the page is out of date."""
    links = [markup.link(f"{top}notebooks/{entry.name}.ipynb", "Download this notebook", download=True)]
    for other in entries:
        if other.number == entry.number and other.name != entry.name:
            words = f"The same on {', '.join(other.data)}" if other.further else "The main run"
            links.append(markup.link(top + other.page, words))
    warning = "" if entry.current else f'<p class="notice">{OUT_OF_DATE}</p>'
    return f'<p class="downloads">{" · ".join(links)}</p>{warning}'


def _fold(cell: NotebookNode) -> None:
    for tag, (folding_tag, words) in FOLDS.items():
        if tag in cell.metadata.get("tags", []):
            cell.metadata.tags.append(folding_tag)
            cell.metadata.mystnb = {"code_prompt_show": f"Show {words}", "code_prompt_hide": f"Hide {words}"}


def _shown(cell_outputs: list[NotebookNode], results: dict[int, Result], top: str) -> list[NotebookNode]:
    """Give each table, figure and finding among a cell's outputs its anchor and its downloads."""
    shown = []
    remaining = iter(cell_outputs)
    for output in remaining:
        result = results.get(id(outputs.item_of(output)))
        if result is None:
            shown.append(output)
            continue
        if result.item["kind"] == "figure":
            caption = next(remaining)  # `Page.figure` shows the caption straight after the picture
            body = picture(result, top) + caption.data["text/html"]
        else:
            body = output.data["text/html"]
        block = (
            f'<div class="result {result.item["kind"]}-result" id="{anchor(result)}">{body}{_links(result, top)}</div>'
        )
        shown.append(nbformat.v4.new_output("display_data", {"text/html": block}))
    return shown


def picture(figure: Result, top: str = "") -> str:
    """Show a figure from its file for print, which has twice the pixels. `top` leads to the top of the book."""
    file = top + downloads.address("figure", figure.stem, "png")
    description = markup.attribute(f"{figure.item['label']} {figure.item['caption']}")
    return f'<a href="{file}"><img src="{file}" srcset="{file} 2x" alt="{description}"></a>'


def _links(result: Result, top: str) -> str:
    kind = result.item["kind"]
    if kind not in downloads.FORMATS:
        return ""
    links = []
    for suffix, words in downloads.FORMATS[kind].items():
        links.append(markup.link(top + downloads.address(kind, result.stem, suffix), words, download=True))
    return f'<p class="downloads">Download: {" · ".join(links)}</p>'
