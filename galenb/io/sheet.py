"""A table's cells, by the names that a study file uses for them. Presets subclass it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from galenb.errors import nearest
from galenb.intake.arguments import codes_by_column
from galenb.intake.cells import matching, name_key, template
from galenb.intake.columns import DATE, KEY, SUBJECT, TIME, Reader
from galenb.intake.log import Log
from galenb.intake.times import CODE, EVENT, stated_unit, to_years
from galenb.intake.timing import read_years
from galenb.io.study import Table

VISIT = " (visit)"  # Like SUBJECT and TIME, this name cannot clash with a user's.
HEAD = [SUBJECT, KEY, TIME, DATE, VISIT]  # whose a row is, and when
ROLES = {"modalities", "modality", "scores", "diagnosis", "covariates", "icv"}


class Sheet:
    """A plain table, of which nothing is assumed."""

    recipes: ClassVar[dict[str, list[list[str]]]] = {}  # a name: lists of columns to sum, of which the first known wins
    lenient = False  # whether a row with no time is dropped, and an earlier table wins where two disagree
    fills = False  # whether a visit's lesser rows fill the gaps of its best one

    def __init__(self, frame: pd.DataFrame, spec: Table, log: Log) -> None:
        self.spec, self.log = spec, log
        self.reader = Reader(
            log,
            missing=codes_by_column(spec.missing or []),
            censored=spec.censored,
            categories=spec.categories,
            trust=spec.trust,
            time_unit=spec.time_unit,
            date_order=spec.date_order,
            times=spec.times,
            decimal=frame.attrs.pop("decimal", None),
            decimal_declared=spec.decimal is not None,
            origins=frame.attrs.pop("origins", {}),
        )
        self.palindromic: list[str] = []  # as in About
        self.cut_from: dict[str, str] = {}  # for a column that reading adds, the file's column that held it
        self.time_name = ""  # what may state the unit of times that were cut from a column's name or an id
        self.hold(self.straighten(frame))
        self.hold(self.frame.rename(columns={self.require(old): new.strip() for old, new in spec.rename.items()}))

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

    def numbers(self, names: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """These measures as floats: gap codes cleared first, then summed, then scaled.

        Also returns the file's own columns behind the measures that were summed or scaled.
        """
        recipes = {name: ways for name in names if (ways := self.recipe(name)) or self.require(name)}
        sources = {name: [column for way in ways for column in way] for name, ways in recipes.items()}
        cells = self.frame[list(dict.fromkeys(column for columns in sources.values() for column in columns))]
        table = self.clear(self.reader.numbers(cells))
        direct = {name: columns[0] for name, columns in sources.items() if len(columns) == 1}
        result = table[list(direct.values())].set_axis(list(direct), axis=1)
        changed = [name for name in recipes if name not in direct]
        for name in changed:
            sums = pd.concat([table[way].sum(axis=1, skipna=False) for way in recipes[name]], axis=1)
            result[name] = sums.bfill(axis=1).iloc[:, 0]
        for name in (name for name in recipes if sources[name] != [name]):  # codes may go by the measure's name too
            result[name] = self.reader.without_coded_numbers(result[[name]], by_pattern=False)[name]
        for pattern, factor in self.spec.scale.items():
            if not (scaled := matching(pattern, result)):
                self.log.problem(f"scale names {pattern!r}, which is not read.{nearest(pattern, result)}")
            result[scaled] *= factor
            changed += scaled
        return result, table[list(dict.fromkeys(column for name in changed for column in sources[name]))]

    def labels(self, name: str) -> pd.Series:
        """A column of categories, as text."""
        self.require(name)
        return self.reader.labels(self.column(name))

    def time_label(self, name: str) -> str:
        """What may state the unit of a column of times. That is its name, unless reading added the column."""
        return self.time_name if name == TIME else name

    def unfold(self, form: str) -> None:
        """Turn a table with one row per subject into one with a row per visit."""
        labels = [re.escape(label) for label in self.spec.times]
        pattern = template(form, time="|".join([*labels, CODE, EVENT, r"\d+(?:\.\d+)?"]), column=".+?")
        excluded = {name for wanted in self.spec.exclude for name in matching(wanted, self.frame)}
        visits: dict[str, dict[str, str]] = defaultdict(dict)
        for name in self.frame:
            if (match := pattern.match(name)) and "column" in pattern.groupindex:
                visits[match["time"].lower()][name] = match["column"]
        if not visits:
            raise ValueError(f'No column fits wide = {form!r}. For MMSE_bl and MMSE_m06, write "{{column}}_{{time}}".')
        once = self.frame.drop(columns=[name for names in visits.values() for name in names])
        spelling = {name_key(new): new for names in visits.values() for new in names.values()}
        # Left with the columns that hold at every visit, hip_y1 would reach the baseline, or be lost.
        any_time = template(form, time=".+", column="|".join(map(re.escape, spelling.values())))
        if stray := [name for name in once if any_time.match(name) and name not in excluded]:
            raise ValueError(
                f"Columns {stray[:5]} fit wide = {form!r}, but state no time. Give their labels one with `times`, or "
                "leave them out with `exclude`."
            )
        blocks = []
        for time, names in visits.items():
            block = self.frame[list(names)].set_axis([spelling[name_key(new)] for new in names.values()], axis=1)
            block = pd.concat([once, block], axis=1)[block.notna().any(axis=1)].assign(**{TIME: time})
            if block.columns.has_duplicates:
                raise ValueError(f"Visit {time} has {block.columns[block.columns.duplicated()][0]!r} twice.")
            blocks.append(block.set_axis([f"{row} (visit {time})" for row in block.index]))
        self.hold(pd.concat(blocks))
        self.time_name = form.replace("{column}", "").replace("{time}", "")
        self.spec = self.spec.model_copy(update={"time": self.spec.time or TIME})

    # What a preset may change.

    def straighten(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The file's cells in the usual layout, before any key is applied."""
        return frame

    def prepare(self) -> dict[str, Any]:
        """Put the cells in order, and return the keys that the study file may leave out."""
        return {}

    def features(self, names: list[str]) -> list[str]:
        """Of the columns with no other role, those that `modality` takes."""
        return names

    def copies_of_baseline(self) -> list[str]:
        """The columns that repeat a baseline value at every visit, which no pattern takes."""
        return []

    def volumes(self, features: list[str]) -> list[str]:
        return []

    def clear(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def diagnoses(self, name: str) -> pd.Series:
        return self.labels(name)

    def stage(self, label: object) -> object:
        """The stage that one of this format's own labels means."""
        return label

    def years(self, name: str, subjects: pd.Series) -> tuple[np.ndarray, bool]:
        return read_years(self.reader, self.column(name), subjects, self.time_label(name))

    def dates(self, name: str) -> np.ndarray:
        """The column that `date` names, beside the one that gives the times."""
        cells = self.reader.labels(self.column(name))
        return to_years(cells, self.spec.time_unit or stated_unit(name), self.spec.date_order)[0]

    def rank(self, rows: pd.DataFrame, features: list[str]) -> tuple[pd.DataFrame, pd.Series]:
        """The usable rows, and their order of merit where a visit has several. Equals must agree."""
        return rows, pd.Series(0, rows.index)
