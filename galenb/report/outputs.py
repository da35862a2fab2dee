"""The tables and figures that travel inside an executed notebook, in the metadata of the outputs that show them."""

import json
from collections.abc import Container, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import pandas as pd

KEY = "galenb"


def read_tables(path: str | Path) -> dict[str, pd.DataFrame]:
    """The named tables of an executed notebook, at full precision, whether the notebook shows them or not.

    Parameters
    ----------
    path : str or Path
        A notebook that papermill wrote, that JupyterLab saved, or that is in a report.

    Returns
    -------
    dict of name to DataFrame
        Each is flat, like its CSV file: a named index becomes columns. Its `attrs` hold the "caption" and the "cohort"
        that it is about.

    Examples
    --------
    >>> from galenb.home import NOTEBOOKS
    >>> read_tables(NOTEBOOKS / "04_diml.ipynb")["prior"].columns.tolist()
    ['D', 'NC', 'MCI', 'AD']
    """
    try:
        notebook = json.loads(Path(path).read_bytes())
        return {name: unpack(item) for name, item in carried(notebook, "table").items()}
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{Path(path).name} is not a notebook that can be read: {error!r}") from None


def carried(notebook: Mapping, kind: str) -> dict[str, dict[str, Any]]:
    """A notebook's items of one kind, such as "table" or "figure", by name. A name that is used again gets a number."""
    items: dict[str, dict[str, Any]] = {}
    for item in all_items(notebook):
        if item["kind"] == kind:
            items[unused(item["name"], items, " ")] = item
    return items


def unused(name: str, taken: Container[str], separator: str) -> str:
    """Give the name itself if it is free, or else the name with the first number that makes it so."""
    candidate, copies = name, 1
    while candidate in taken:
        copies += 1
        candidate = f"{name}{separator}{copies}"
    return candidate


def all_items(notebook: Mapping) -> Iterator[dict[str, Any]]:
    """Yield every item that a notebook carries, in order."""
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if item := item_of(output):
                yield item


def item_of(output: Mapping) -> dict[str, Any]:
    """Give the item that an output carries, which is empty if there is none."""
    return output["metadata"][KEY] if KEY in output.get("metadata", {}) else {}


def without_print_files(notebook: Mapping) -> Mapping:
    """Copy a notebook without its figures for print, which would make it several times as large."""
    lighter = deepcopy(notebook)
    for item in all_items(lighter):
        item.pop("files", None)
    return lighter


def flatten(table: pd.DataFrame) -> pd.DataFrame:
    """A table with one row of headings. A named index becomes columns, and any other is left out."""
    headings = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in table]
    return table.set_axis(headings, axis=1).reset_index(drop=not any(table.index.names), allow_duplicates=True)


def pack(flat: pd.DataFrame) -> str:
    """A flat table as one line of text. pandas' own JSON would round the numbers."""
    return json.dumps(flat.to_dict("split", index=False), default=str, ensure_ascii=False)


def unpack(item: Mapping[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(**json.loads(item["content"]))
    table.attrs = {"caption": item["caption"], "cohort": item["label"]}
    return table


def rounded(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Every cell as it is shown: a number to these digits, and a gap as nothing."""

    def text(value: object) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, float):
            return f"{value:z.{digits}f}"  # z: no minus sign before a zero
        return str(value)

    return table.map(text)
