"""When two spellings mean the same: of a column's name, a label, an id or a number."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache, lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

MOST_NAMES = 2**16  # whose keys are remembered, since a wide table's are asked for many times
GAPS = ["", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "."]


def tidy(cell: object) -> object:
    """A cell without outer spaces, or None if it is one of the usual ways to write a gap."""
    if not isinstance(cell, str):
        return cell
    return None if cell.strip() in GAPS else cell.strip()


def natural(name: object) -> tuple[list[Any], str]:
    """A sort key under which 9 precedes 10, whether ids come as numbers or as text."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(name)))], str(name)


def text(value: object) -> str:
    """A cell as text, with 12.0 as 12, and a date without a time of midnight."""
    written = unicodedata.normalize("NFC", str(value)).strip().removesuffix(" 00:00:00")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", written)


def label_key(value: object) -> str:
    return text(unicodedata.normalize("NFKC", str(value))).casefold().rstrip(".")


def category_key(value: object) -> str:
    """As `label_key`, except that AA, Aa and aa are three genotypes."""
    return text(value) if re.fullmatch(r"([a-z])\1", label_key(value)) else label_key(value)


@lru_cache(maxsize=MOST_NAMES, typed=True)
def name_key(name: object) -> str:
    return re.sub(r"[\s._-]", "_", unicodedata.normalize("NFKC", str(name)).strip().casefold())


def id_key(value: object) -> str:
    """What an id has in common with its other spellings: 7, 007, sub-007 and ADNI's 011_S_0007."""
    bare = re.sub(r"^(sub-|ses-)?(\d{3}_s_(?=\d+$)|adni\d{3}s(?=\d+$))?", "", label_key(value))
    return re.sub(r"^0+(?=\d+$)", "", bare)


def each(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """`function` of every known cell, called once for each distinct one."""
    which, distinct = pd.factorize(column)
    results = np.array([*map(function, distinct), None], dtype=object)
    return pd.Series(results[which], column.index, dtype=object, name=column.name)


def among(column: pd.Series, values: Iterable[object]) -> pd.Series:
    """Whether each cell is one of `values`, however it is spelt. The empty text stands for a gap."""
    return each(column, label_key).fillna("").isin([label_key(value) for value in values])


def indicators(labels: pd.Series, levels: Iterable[str]) -> np.ndarray:
    """(rows, levels): 1 where a label is that level, however it is spelt, 0 where it is not, and NaN at a gap."""
    keys = np.array([category_key(level) for level in levels], dtype=object)
    matches = each(labels, category_key).to_numpy()[:, None] == keys
    return np.where(labels.isna().to_numpy()[:, None], np.nan, matches)


def one_spelling(column: pd.Series, key: Callable[[Any], str]) -> pd.Series:
    """Labels with the same `key`, such as those that differ in case alone, take the commonest spelling."""
    counts = each(column, text).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    usual = {key(label): label for label in counts.index[::-1]}
    return each(column, lambda label: usual[key(label)])


def is_pattern(name: object) -> bool:
    return bool({"*", "?"} & set(str(name)))


def fits(pattern: object, name: object) -> bool:
    """Whether a column's name fits a name, or a pattern with * and ?."""
    return bool(_form(name_key(pattern)).fullmatch(name_key(name)))


def fits_any(patterns: Iterable[object], name: object) -> bool:
    return any(fits(pattern, name) for pattern in patterns)


@cache
def _form(pattern: str) -> re.Pattern:
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that fit a pattern with * and ?, sorted, so that the order of a file's columns changes nothing."""
    return sorted((name for name in names if fits(pattern, name)), key=lambda name: natural(name_key(name)))


def template(form: str, **fields: str) -> re.Pattern:
    """A pattern from text such as "{subject}_{time}", given what each field may hold. * stands for anything."""
    pieces, seen = re.split(r"\{(\w*)\}", form), set()
    for i, piece in enumerate(pieces):
        if i % 2 and piece not in fields:
            raise ValueError(f"{form!r} has the field {{{piece}}}; the fields are {list(fields)}.")
        if i % 2:
            pieces[i] = f"(?P={piece})" if piece in seen else f"(?P<{piece}>{fields[piece]})"
            seen.add(piece)
        else:
            pieces[i] = re.escape(piece).replace(r"\*", ".*?")
    if (needed := next(iter(fields))) not in seen:
        raise ValueError(f"{form!r} needs the field {{{needed}}}.")
    return re.compile(f"^{''.join(pieces)}$", re.IGNORECASE)


def number(cell: object, decimal: str | None) -> float | None:
    """The number in a cell, or None. With no stated decimal mark, 1,234 is not guessed at."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else None
    digits = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    groups = "[. ']" if decimal == "," else "[, ']" if decimal or "." in digits or digits.count(",") > 1 else "[ ']"
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{decimal or '.'}]\d*)?", digits):
        digits = re.sub(groups, "", digits)
    if decimal == ",":
        digits = digits.translate(str.maketrans(",.", ".,"))
    return float(digits) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", digits) else None
