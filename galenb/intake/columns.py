"""Reading one table's columns as numbers, labels and ids, by what the user declared of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from galenb.errors import nearest
from galenb.intake import odd
from galenb.intake.cells import among, each, fits, fits_any, id_key, is_pattern, number, text, tidy
from galenb.intake.log import Log

# The columns that reading adds. Users' names have no outer spaces, so these cannot clash with them.
SUBJECT, TIME, DIAGNOSIS, ICV = " (subject)", " (time)", " (diagnosis)", " (ICV)"
SITE, DEATH = " (site)", " (death)"
KEY, DATE = " (key)", " (date)"  # what an id has in common with its other spellings, and a visit's date in years

MOST_CELLS = 5  # that one message quotes
RAREST_CODES = 0.05  # if fewer cells than this share are codes such as 3b, they are slips such as 12y
MOST_CATEGORIES = 20  # numbers among the labels of a covariate that was not declared a category
LIMIT = r"^[<>≤≥]=?|\+$"  # the mark on a censored value: >1700, 89+
GROUPED = r"[-+]?[1-9]\d{0,2}\.\d{3}"  # 2.513 is two and a half, or two and a half thousand
DECIMAL_COMMA = r"[-+]?\d+,(?:\d\d?|\d{4,})"  # 70,5 can be read in no other way
SHORT_CODE = r"\d+[^\W\d]|[^\W\d]\d+"  # 3b, S4


@dataclass
class Reader:
    """The first fields are the study file's keys and `from_frame`'s arguments of the same names."""

    log: Log
    missing: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    censored: Sequence[str] = ()
    categories: Sequence[str] = ()
    trust: Sequence[str] = ()
    time_unit: str | None = None
    date_order: str | None = None
    times: Mapping[Any, Any] = field(default_factory=dict)

    # What the file's format says.
    censored_by_format: Sequence[str] = ()
    decimal: str | None = None
    decimal_declared: bool = False
    origins: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # by column: rows from another file

    # Saying what is wrong.

    def trusts(self, name: object) -> bool:
        return fits_any(self.trust, name)

    def trusted(self, measures: Iterable[str], roles: Mapping[str, object]) -> tuple[str, ...]:
        """For `About.trust`: the trusted measures by name, and the trusted ones of the single columns by role."""
        if not self.trust:
            return ()
        by_role = [role for role, name in roles.items() if name is not None and self.trusts(name)]
        return tuple(dict.fromkeys([*filter(self.trusts, measures), *by_role]))

    def quote(self, cells: pd.Series) -> str:
        """The start of a message: "Column 'MMSE' has 99 at row 3, 98 at row 5"."""
        origins, quoted = self.origins.get(str(cells.name), {}), []
        for row, cell in cells.iloc[:MOST_CELLS].items():
            shown = repr(cell[:40]) if isinstance(cell, str) else _as_typed(cell)
            quoted.append(f"{shown} at row {origins.get(row, row)}")
        more = f", and {len(cells) - MOST_CELLS} more like them" if len(cells) > MOST_CELLS else ""
        return f"Column {str(cells.name).strip()!r} has {', '.join(quoted)}{more}"

    def if_gap(self, cells: pd.Series) -> str:
        """The advice that makes these cells gaps, in their own column alone."""
        codes = [_as_typed(code) for code in cells.drop_duplicates().iloc[:MOST_CELLS].tolist()]
        return f"If that marks a gap, set {self.log.setting('missing', {cells.name: codes})}."

    def if_real(self, name: object, is_score: bool = False) -> str:
        also = ", or give the score's limits in `ranges`" if is_score else ""
        return f"If it is real, set {self.log.setting('trust', [name])}{also}."

    def check_names(self, columns: Iterable[object], covariates: Iterable[object]) -> None:
        """A key that names no column is a slip, which would otherwise do nothing in silence."""
        columns, covariates = list(columns), list(covariates)
        for key in ("missing", "censored", "trust", "categories"):
            known, what = (covariates, "covariate") if key == "categories" else (columns, "column")
            for pattern in getattr(self, key):
                if not any(fits(pattern, name) for name in known):
                    self.log.problem(f"`{key}` names {pattern!r}, which is no {what}.{nearest(pattern, known)}")

    # Gaps.

    def codes(self, name: object, by_pattern: bool = True) -> list[Any]:
        """The codes that mean a gap in this column."""
        named = [key for key in self.missing if fits(key, name) and (by_pattern or not is_pattern(key))]
        return [code for key in named for code in self.missing[key]]

    def without_codes(self, cells: pd.Series) -> pd.Series:
        known, cells = cells.count(), each(cells, tidy)
        self.log.count(f"values of {cells.name} read as missing: NA, a blank or the like", known - cells.count())
        coded = among(cells, self.codes(cells.name)) & cells.notna()
        self.log.count(f"values of {cells.name} read as missing: a code listed in `missing`", coded.sum())
        return cells.mask(coded)

    def without_coded_numbers(self, table: pd.DataFrame, by_pattern: bool = True) -> pd.DataFrame:
        if not self.missing:
            return table
        codes = {name: [_as_number(code) for code in self.codes(name, by_pattern)] for name in table}
        coded = table.isin({name: odd.as_stored(c for c in codes[name] if c is not None) for name in table})
        return self.blank(table, coded, "a code listed in `missing`")

    def blank(self, table: pd.DataFrame, where: pd.DataFrame, why: str) -> pd.DataFrame:
        """The table with gaps `where` says, which are counted by column."""
        counts = where.sum()
        self.log.count_by_column("values of {} read as missing: " + why, counts)
        return table.mask(where.reindex(columns=table.columns, fill_value=False)) if counts.any() else table

    def coded_times(self, cells: pd.Series) -> pd.Series:
        """Which times are codes for a gap. They must be listed for this very column: 99 may be a code, and a day."""
        return among(cells, self.codes(cells.name, by_pattern=False))

    # Numbers and labels.

    def numbers(self, cells: pd.DataFrame) -> pd.DataFrame:
        """These columns as floats, with the codes in `missing` as gaps."""
        cells = cells.copy(deep=False)
        for name in cells.select_dtypes(exclude=["number", "bool"]):
            cells[name] = self.parse(cells[name])
        values = cells.to_numpy(float, na_value=np.nan)
        table = pd.DataFrame(values, cells.index, cells.columns, copy=False)
        table = self.without_coded_numbers(table)
        for name in table.columns[np.isinf(table.to_numpy()).any(axis=0)]:
            endless = table[name][np.isinf(table[name])]
            self.log.problem(f"{self.quote(endless)}, an infinite value. {self.if_gap(endless.astype(str))}")
        return table

    def parse(self, cells: pd.Series) -> pd.Series:
        """A column of text as floats."""
        cells = self.without_codes(cells)
        marked = cells.dropna().astype(str).str.contains(LIMIT).reindex(cells.index, fill_value=False)
        if fits_any([*self.censored, *self.censored_by_format], cells.name):
            self.log.count(f"censored values of {cells.name}, such as >1700 or 89+, read as their limit", marked.sum())
            cells = cells.mask(marked, each(cells[marked], lambda cell: re.sub(LIMIT, "", cell)))
        decimal = self._decimal_of(cells)
        values = each(cells, lambda cell: number(cell, decimal)).astype(float)
        if len(words := cells[values.isna() & cells.notna()]):
            advice = self.if_gap(words)
            if "," in str(words.iloc[0]) or re.fullmatch(r"-?[\d.]+", str(words.iloc[0])):
                advice = 'Set decimal = "," or ".".' if self.log.in_study_file else "Convert the column to numbers."
            elif marked[words.index[0]]:
                advice = f"To read it as that limit, set {self.log.setting('censored', [cells.name])}."
            self.log.problem(f"{self.quote(words)}: not a number. {advice}")
        return values

    def _decimal_of(self, cells: pd.Series) -> str | None:
        """A column's decimal mark: the table's, unless the column itself shows another."""
        written = cells.dropna().astype(str)
        if self.decimal is None:
            return "." if written.str.contains(r"\d,\d{3}\.\d").any() else None
        if self.decimal == ".":
            only_commas = written.str.fullmatch(DECIMAL_COMMA).any() and not written.str.contains(r"\.").any()
            return "," if only_commas else "."
        dotted = cells.dropna()[written.str.fullmatch(GROUPED)]
        shows_thousands = written.str.contains(r"\d,\d|\.\d{3}\.").any()
        if len(dotted) and not (self.decimal_declared or shows_thousands):
            self.log.problem(
                f"{self.quote(dotted)}, while another column has decimal commas. If the dot marks thousands, set "
                'decimal = ",". If it is a decimal point, set decimal = ".".'
            )
        return ","

    def labels(self, cells: pd.Series) -> pd.Series:
        """A column of categories, as text. A number has one spelling, whatever the file's decimal mark."""
        return each(self.without_codes(cells), lambda cell: _spelling(cell, self.decimal))

    def is_category(self, cells: pd.Series, text_is_meant: bool = False) -> bool:
        """Whether a covariate is a category and not a quantity.

        It is one if it was declared so, or holds no number. A mixture is one if it reads as a few recurring codes,
        such as sites 1, 2 and 3b, and is otherwise a question. A DataFrame, unlike a file, can mean "1" as text.
        """
        if fits_any(self.categories, cells.name):
            return True
        cells = each(cells, tidy).dropna()
        cells = cells[~among(cells, self.codes(cells.name))]
        numeric = each(cells, lambda cell: not _is_word(cell)).astype(bool)
        words, numbers = cells[~numeric], each(cells[numeric], text)
        if numbers.empty:
            return not words.empty
        if words.empty and not (text_is_meant and isinstance(cells.iloc[0], str)):
            return False
        recurring = 2 * cells.nunique() <= len(cells) and numbers.nunique() <= MOST_CATEGORIES
        recurring &= words.empty or len(words) >= RAREST_CODES * len(cells)
        if recurring and numbers.str.isdigit().all() and words.astype(str).str.fullmatch(SHORT_CODE).all():
            self.log.count(f"categories in {cells.name}, which is not read as a quantity", cells.nunique())
            return True
        if len(words):
            advice = f"If the column holds categories, set {self.log.setting('categories', [cells.name])}."
            self.log.problem(f"{self.quote(words)}: not a number. {self.if_gap(words)} {advice}")
        return not words.empty

    # Whose each row is.

    def require_filled(self, cells: pd.Series) -> None:
        if (gaps := cells.isna()).any():
            name = str(cells.name).strip()
            advice = self.log.setting("drop", {name: [""]}) if self.log.in_study_file else "dropna"
            where = f"Column {name!r} has no value at row {gaps.idxmax()} ({gaps.sum()} in all)."
            self.log.problem(f"{where} Fill it in, or leave such rows out with {advice}.")

    def subject_keys(self, ids: pd.Series, exact: bool) -> pd.Series:
        """What each id has in common with its other spellings. One table must keep to one spelling of each."""
        keys = each(ids, text if exact else id_key)
        spellings = pd.DataFrame({"id": ids, "key": keys}).dropna().drop_duplicates()
        alike = spellings[spellings["key"].duplicated(keep=False)].sort_values("key", kind="stable")["id"].iloc[:2]
        if len(alike):
            self.log.problem(
                f"The ids {alike.tolist()} at rows {alike.index.tolist()} could be one subject or two. Spell them "
                f"alike, or set {self.log.setting('exact_ids', True)} if they are two."
            )
        return keys


def _as_typed(code: object) -> object:
    """A cell as it would be typed into a list of codes."""
    if isinstance(code, float):
        if code.is_integer():
            return int(code)
        was_float32 = code == np.float32(code).item()
        return float(str(np.float32(code))) if was_float32 else code
    return code if isinstance(code, int) else text(code)


def _as_number(code: object) -> float | None:
    return float(str(code)) if str(code).lower() in ("inf", "-inf") else number(code, ".")


def _is_word(cell: object) -> bool:
    """Whether a cell is no number under any decimal mark, even as a limit."""
    bare = re.sub(LIMIT, "", cell) if isinstance(cell, str) else cell
    return number(bare, ".") is None and number(bare, ",") is None


def _spelling(cell: object, decimal: str | None) -> str:
    has_mark = not isinstance(cell, str) or re.search(r"[.,]", cell)  # 007 keeps its zeros
    value = number(cell, decimal) if has_mark else None
    return text(cell if value is None else value)
