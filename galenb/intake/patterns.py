"""From names and patterns, such as "lh_*", to a table's columns."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from galenb.errors import nearest
from galenb.intake.cells import is_pattern, matching, name_key
from galenb.intake.log import Log


class Chooser:
    """Gives columns their roles in turn. A pattern takes only the columns that have no role yet."""

    def __init__(self, columns: Iterable[str], taken: Iterable[str], log: Log) -> None:
        self.columns, self.log = list(columns), log
        self.taken = set(map(name_key, taken))
        self.by_pattern: set[str] = set()  # the columns that nobody asked for by name

    def free(self) -> list[str]:
        return [name for name in self.columns if name_key(name) not in self.taken]

    def expand(self, patterns: Iterable[str]) -> tuple[str, ...]:
        names = []
        for pattern in patterns:
            found = [pattern]
            if is_pattern(pattern) and name_key(pattern) not in map(name_key, self.columns):
                found = matching(pattern, self.free())
                self.by_pattern.update(found)
                if not found:
                    self.log.problem(f"No column fits {pattern!r}.{nearest(pattern, self.columns)}")
            names += found
            self.taken.update(map(name_key, found))
        return tuple(dict.fromkeys(names))

    def without_empty(self, modalities: Mapping[str, Sequence[str]], table: pd.DataFrame) -> dict[str, tuple[str, ...]]:
        """The modalities, less the columns that a pattern brought in and that hold nothing."""
        first_row = table.iloc[:1].isna().to_numpy().all(axis=0)  # only a column that starts with a gap can be empty
        suspects = [name for name in table.columns[np.flatnonzero(first_row)] if name in self.by_pattern]
        empty = {name for name in suspects if table[name].isna().all()}
        self.log.count("empty columns left out", len(empty))
        return {name: tuple(c for c in columns if c not in empty) for name, columns in modalities.items()}


def among_features(patterns: Iterable[str], features: Sequence[str], key: str, log: Log) -> tuple[str, ...]:
    """The features that a key such as `volumes` names."""
    exact, names = set(features), []
    for pattern in patterns:
        found = [pattern] if pattern in exact else matching(pattern, features)
        if not found:
            log.problem(f"`{key}` names {pattern!r}, which is no feature.{nearest(pattern, features)}")
        names += found
    return tuple(dict.fromkeys(names))
