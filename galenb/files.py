"""Writing files so that none is ever half written, and so that users' text stays text in them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is whole."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_bytes(path: str | Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_csv(path: str | Path, table: pd.DataFrame) -> None:
    write_text(path, csv_text(table))


def csv_text(table: pd.DataFrame) -> str:
    """Give the columns of `table` as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(inert))
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")
