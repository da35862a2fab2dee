"""A table's cells, by the names that a study file uses for them. Presets subclass it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from galenb.errors import nearest
from galenb.io.cells import among, each, matching, name_key, number, template, text
from galenb.io.study import Log, Table
from galenb.times import CODE, to_years

# The columns that reading adds. Users' names have no outer spaces, so these cannot clash with them.
HEAD = SUBJECT, KEY, TIME, DATE, VISIT = [" (subject)", " (key)", " (time)", " (date)", " (visit)"]
DIAGNOSIS, ICV = " (diagnosis)", " (ICV)"
ROLES = {"modalities", "modality", "scores", "diagnosis", "covariates", "icv"}


class Sheet:
    """A plain table, of which nothing is assumed."""

    recipes: ClassVar[dict[str, list[list[str]]]] = {}  # a name: lists of columns to sum, of which the first known wins
    lenient = False  # whether a row with no time is dropped, and an earlier table wins where two disagree
    fills = False  # whether a visit's lesser rows fill the gaps of its best one

    def __init__(self, frame: pd.DataFrame, spec: Table, log: Log) -> None:
        self.spec, self.log, self.decimal = spec, log, frame.attrs.pop("decimal", None)
        self.hold(frame)
        self.hold(frame.rename(columns={self.require(old): new.strip() for old, new in spec.rename.items()}))

    def hold(self, frame: pd.DataFrame) -> None:
        self.frame, self.names = frame, defaultdict(list)
        for name in frame:
            self.names[name_key(name)].append(name)

    def find(self, *names: str) -> str | None:
        """The file's spelling of the first of these columns that it has."""
        for name in names:
            alike = self.names.get(name_key(name), [])
            if len(alike) > 1 and alike.count(name) != 1:
                raise ValueError(f"More than one column is named {name!r}: {alike}.")
            if alike:
                return name if name in alike else alike[0]
        return None

    def require(self, name: str) -> str | None:
        if (found := self.find(name)) is None:
            hint = nearest(name, self.frame) or f" The columns begin {list(self.frame)[:8]}."
            self.log.problem(f"There is no column {name!r}.{hint}")
        return found

    def column(self, *names: str) -> pd.Series:
        """The first known cell of these columns in each row."""
        cells = pd.Series(None, self.frame.index, dtype=object, name=self.find(*names))
        for found in filter(None, map(self.find, names)):
            cells = cells.where(cells.notna(), self.frame[found].astype(object))
        return cells

    def drop(self, rows: Any, why: str) -> None:
        if rows.any():
            self.log.count(f"rows dropped: {why}", rows.sum())
            self.frame = self.frame[~rows]

    def recipe(self, name: str) -> list[list[str]]:
        """The ways in which this file gives a measure; none, if it does not."""
        if name in self.spec.sum:
            return [list(filter(None, map(self.require, self.spec.sum[name])))]
        ways = [[name]] if self.find(name) else self.recipes.get(name, [])
        return [list(filter(None, map(self.find, way))) for way in ways if all(map(self.find, way))]

    def numbers(self, names: Sequence[str]) -> pd.DataFrame:
        """These measures as floats: missing-value codes cleared first, then summed, then scaled."""
        recipes = {name: ways for name in names if (ways := self.recipe(name)) or self.require(name)}
        cells = self.frame[list(dict.fromkeys(c for ways in recipes.values() for way in ways for c in way))]
        for name in cells.select_dtypes(exclude=["number", "bool"]):
            cells[name] = self.parse(cells[name])
        values = cells.to_numpy(float)
        for j in np.flatnonzero(np.isinf(values).any(axis=0))[:5]:
            row = cells.index[np.isinf(values[:, j]).argmax()]
            self.log.problem(f"Column {cells.columns[j]!r} has an infinite value at row {row}.")
        table = pd.DataFrame(values, cells.index, cells.columns, copy=False)
        if self.spec.missing:
            codes = [number(code, ".") for code in self.spec.missing]
            table = self.blank(table, table.isin([c for c in codes if c is not None]), "a code listed in `missing`")
        table = self.clear(table)
        direct = {name: ways[0][0] for name, ways in recipes.items() if len(ways) == len(ways[0]) == 1}
        result = table[list(direct.values())].set_axis(list(direct), axis=1)
        for name in recipes.keys() - direct.keys():
            sums = pd.concat([table[way].sum(axis=1, skipna=False) for way in recipes[name]], axis=1)
            result[name] = sums.bfill(axis=1).iloc[:, 0]
        for pattern, factor in self.spec.scale.items():
            if not (scaled := matching(pattern, result)):
                self.log.problem(f"scale names {pattern!r}, which is not read.{nearest(pattern, result)}")
            result[scaled] *= factor
        return result

    def parse(self, cells: pd.Series) -> pd.Series:
        cells = cells.mask(among(cells, self.spec.missing or []))
        decimal = self.decimal or ("." if cells.astype(str).str.contains(r"\d,\d{3}\.\d").any() else None)
        values = each(cells, lambda cell: number(cell, decimal)).astype(float)
        if len(words := cells[values.isna() & cells.notna()]):
            word = str(words.iloc[0])[:40]
            fix = 'Set decimal = "," or "."' if "," in word else f'If it marks a gap, set missing = ["{word}"]'
            self.log.problem(f"Column {cells.name!r} has {word!r} at row {words.index[0]}: not a number. {fix}.")
        return values

    def blank(self, table: pd.DataFrame, where: pd.DataFrame, why: str) -> pd.DataFrame:
        self.log.count(f"values read as missing: {why}", count := where.to_numpy().sum())
        return table.mask(where.reindex(columns=table.columns, fill_value=False)) if count else table

    def labels(self, name: str) -> pd.Series:
        """A column of categories: numbers, if all are, or else text."""
        self.require(name)
        cells = self.column(name)
        cells = cells.mask(among(cells, self.spec.missing or []))
        values = each(cells, lambda cell: number(cell, self.decimal)).astype(float)
        return values if values.count() == cells.count() else each(cells, text)

    def is_numeric(self, name: str) -> bool:
        """Whether a covariate holds numbers. Most cells decide, so that a stray word is still an error."""
        cells = self.column(name).dropna()
        cells = cells[~among(cells, self.spec.missing or [])]
        return 2 * each(cells, lambda cell: number(cell, self.decimal or ".")).count() >= len(cells)

    def unfold(self, form: str) -> None:
        """Turn a table with one row per subject into one with a row per visit."""
        pattern = template(form, time=rf"{CODE}|\d+(?:\.\d+)?", column=".+?")
        visits: dict[str, dict[str, str]] = defaultdict(dict)
        for name in self.frame:
            if (match := pattern.match(name)) and "column" in pattern.groupindex:
                visits[match["time"].lower()][name] = match["column"]
        if not visits:
            raise ValueError(f'No column fits wide = {form!r}. For MMSE_bl and MMSE_m06, write "{{column}}_{{time}}".')
        once = self.frame.drop(columns=[name for names in visits.values() for name in names])
        spelling = {name_key(new): new for names in visits.values() for new in names.values()}
        blocks = []
        for time, names in visits.items():
            block = self.frame[list(names)].set_axis([spelling[name_key(new)] for new in names.values()], axis=1)
            block = pd.concat([once, block], axis=1)[block.notna().any(axis=1)].assign(**{TIME: time})
            if block.columns.has_duplicates:
                raise ValueError(f"Visit {time} has {block.columns[block.columns.duplicated()][0]!r} twice.")
            blocks.append(block.set_axis([f"{row} (visit {time})" for row in block.index]))
        self.hold(pd.concat(blocks))
        self.spec = self.spec.model_copy(update={"time": self.spec.time or TIME})

    # What a preset may change.

    def prepare(self) -> dict[str, Any]:
        """Put the cells in order, and return the keys that the study file may leave out."""
        return {}

    def features(self, names: list[str]) -> list[str]:
        """Of the columns with no other role, those that `modality` takes."""
        return names

    def volumes(self, features: list[str]) -> list[str]:
        return []

    def clear(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def diagnoses(self, name: str) -> pd.Series:
        return self.labels(name)

    def years(self, name: str) -> tuple[np.ndarray, bool]:
        cells = self.column(name)
        said = next((unit for unit in ("months", "days") if unit[:-1] in name.lower()), "years")
        cells = each(cells, lambda cell: cell if (value := number(cell, self.decimal)) is None else value)
        return to_years(cells, self.spec.time_unit or said, self.spec.date_order)

    def rank(self, rows: pd.DataFrame, features: list[str]) -> tuple[pd.DataFrame, pd.Series]:
        """The usable rows, and their order of merit where a visit has several. Equals must agree."""
        return rows, pd.Series(0, rows.index)
