"""The tables and figures that travel inside an executed notebook, in the metadata of the outputs that show them."""

import json
from collections.abc import Iterator, Mapping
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
    """A notebook's items of one kind, "table" or "figure", by name. A name that is used again gets a number."""
    items: dict[str, dict[str, Any]] = {}
    for item in all_items(notebook):
        if item["kind"] == kind:
            name, copies = item["name"], 1
            while name in items:
                copies += 1
                name = f"{item['name']} {copies}"
            items[name] = item
    return items


def all_items(notebook: Mapping) -> Iterator[dict[str, Any]]:
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if KEY in output.get("metadata", {}):
                yield output["metadata"][KEY]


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
