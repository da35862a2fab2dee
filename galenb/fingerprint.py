"""A hash of tables and arrays that changes with any value, name, order or type in them, and with nothing else."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

ROWS_AT_ONCE = 64  # of a table that must be copied to be hashed; that many fit a processor's cache


def fingerprint(parts: Iterable[object]) -> str:
    """A SHA-256 hash of DataFrames, arrays of one dimension, and plain values. It is the same in every process."""
    digest = hashlib.sha256()
    for part in parts:
        for piece in _pieces(part):
            digest.update(piece)
    return digest.hexdigest()


def _pieces(part: object) -> Iterator[bytes | memoryview]:
    """The bytes that stand for one part. They start with its type and length, so two parts cannot run together."""
    if isinstance(part, pd.DataFrame):
        yield from _table(part)
    elif isinstance(part, np.ndarray):
        yield from _column(part)
    else:
        yield _text(part)


def _table(table: pd.DataFrame) -> Iterator[bytes | memoryview]:
    all_floats = all(dtype == np.float64 for dtype in set(table.dtypes.tolist()))
    yield _text(("table", table.shape, all_floats))
    yield _labels(table.columns.tolist())
    if all_floats:
        # This is nearly all of a cohort, so its memory is hashed where it lies. That must be row after row, or equal
        # tables would differ by their layout. Only a table that lies column after column is copied.
        values = table.to_numpy()
        for start in range(0, len(values), ROWS_AT_ONCE):
            yield np.ascontiguousarray(values[start : start + ROWS_AT_ONCE]).ravel().data
    else:
        for _, column in table.items():
            yield from _column(column)


def _column(column: np.ndarray | pd.Series) -> Iterator[bytes]:
    dtype = column.dtype
    yield _text((str(dtype), len(column)))
    if isinstance(dtype, pd.CategoricalDtype):
        yield _text(dtype.ordered)
        yield _labels(dtype.categories.tolist())
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":  # booleans, integers and floats
        yield np.asarray(column).tobytes()
    else:
        yield _labels(column.tolist())


def _labels(labels: list[object]) -> bytes:
    """Labels with their types, because two that print alike may not act alike: a CDR of 0.5 and the text "0.5"."""
    types = [type(label).__name__ for label in labels]
    return _text((labels, types))


def _text(value: object) -> bytes:
    return f"{value!r}\n".encode()
