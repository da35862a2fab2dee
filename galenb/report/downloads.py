"""The files that a reader can take from the book: tables, figures and executed notebooks."""

from base64 import b64decode

import nbformat

from galenb.files import csv_text
from galenb.report import latex, outputs
from galenb.report.entry import Entry

FOLDERS = {"table": "tables", "figure": "figures"}
FORMATS = {"table": {"csv": "CSV", "tex": "LaTeX"}, "figure": {"png": "PNG", "pdf": "PDF"}}


def address(kind: str, stem: str, suffix: str) -> str:
    """Give the address of a table's or a figure's file, from the top of the book."""
    return f"{FOLDERS[kind]}/{stem}.{suffix}"


def files(entry: Entry) -> dict[str, bytes]:
    """Make the content of each of a run's files, by its address."""
    made = {f"notebooks/{entry.name}.ipynb": nbformat.writes(outputs.without_print_files(entry.notebook)).encode()}

    for table in entry.results("table"):
        values = outputs.unpack(table.item)
        rebuilds = table.item.get("rebuilds") and f"Our rebuild of {table.item['rebuilds']}"
        caption = ". ".join(filter(None, [table.item["label"], rebuilds, table.item["caption"]]))
        made[address("table", table.stem, "csv")] = csv_text(values).encode()
        made[address("table", table.stem, "tex")] = latex.table(values, table.item["digits"], caption).encode()

    for figure in entry.results("figure"):
        for suffix, content in figure.item["files"].items():
            made[address("figure", figure.stem, suffix)] = b64decode(content)
    return made
