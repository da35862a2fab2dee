"""When two spellings mean the same: of a column's name, a label, an id or a number."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from galenb.frames import natural

GAPS = ["", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "."]


def text(value: object) -> str:
    """A cell as text, with 12.0 as 12."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", str(value)).strip())


def label_key(value: object) -> str:
    return text(unicodedata.normalize("NFKC", str(value))).casefold().rstrip(".")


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
    return each(column, label_key).isin([label_key(value) for value in values])


def one_spelling(column: pd.Series) -> pd.Series:
    """Labels that differ in case or spacing alone take the commonest spelling."""
    counts = each(column, text).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    usual = {label_key(label): label for label in counts.index[::-1]}
    return each(column, lambda label: usual[label_key(label)])


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that fit a pattern with * and ?, sorted, so that the order of a file's columns changes nothing."""
    form = re.compile(re.escape(name_key(pattern)).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
    return sorted((name for name in names if form.fullmatch(name_key(name))), key=lambda n: natural(name_key(n)))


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
        return float(cell) if isinstance(cell, int | float | np.number | np.bool_) else None
    digits = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    groups = "[. ']" if decimal == "," else "[, ']" if decimal or "." in digits or digits.count(",") > 1 else "[ ']"
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{decimal or '.'}]\d*)?", digits):
        digits = re.sub(groups, "", digits)
    if decimal == ",":
        digits = digits.translate(str.maketrans(",.", ".,"))
    return float(digits) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", digits) else None
