"""The log that reading keeps: what is wrong with the input, and what was done to its rows."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

WHOLE = "all visits"  # the source of what concerns no one file
MOST_COLUMNS = 12  # that get a count of their own for one reason
MOST_PROBLEMS = 40  # in one message


class Problems(ValueError):
    """Everything that was found wrong with a study or a table, in one error."""


@dataclass
class Log:
    """Counts go into reports, so they name no subject. Problems may quote a cell."""

    source: str
    in_study_file: bool = True  # whether advice is spelt as a study file's key, or as an argument of from_frame
    problems: list[str] = field(default_factory=list)
    intake: list[tuple[str, str, int]] = field(default_factory=list)

    def of(self, source: str) -> "Log":
        """The same log, for entries about another file."""
        return replace(self, source=source)

    def problem(self, text: str) -> None:
        self.problems.append(f"{self.source}: {text}" if self.in_study_file else text)

    def count(self, what: str, how_many: Any) -> None:
        if how_many:
            self.intake.append((self.source, what, int(how_many)))

    def count_by_column(self, what: str, counts: pd.Series) -> None:
        """A count for each column, where `what` has {} for the column's name. A wide table's are cut short."""
        counts = counts[counts > 0]
        for name, count in counts.iloc[:MOST_COLUMNS].items():
            self.count(what.format(name), count)
        others = counts.iloc[MOST_COLUMNS:]
        self.count(what.format(f"{len(others)} more columns"), others.sum())

    def lines(self) -> tuple[tuple[str, str, int], ...]:
        """The counts, each once, with a source's together. Those about the whole cohort come last."""
        sources = list(dict.fromkeys(source for source, _, _ in self.intake))
        lines = dict.fromkeys(self.intake)
        return tuple(sorted(lines, key=lambda line: (line[0] == WHOLE, sources.index(line[0]))))

    def setting(self, key: str, value: Any) -> str:
        """A setting as this user would type it."""
        if not self.in_study_file:
            return f"{key}={value!r}"
        if not isinstance(value, dict):
            return f"{key} = {json.dumps(value, ensure_ascii=False)}"
        names = [name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name) for name in value]
        return f"{key} = {{ {', '.join(map(self.setting, names, value.values()))} }}"

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Note an error and go on, so that the next problem is found in the same run."""
        try:
            yield
        except Problems:
            raise
        except UnicodeError:
            self.problem("The file is not UTF-8 text. Save it as UTF-8.")
        except OSError as error:
            self.problem(f"Cannot read {error.filename or 'the file'}: {error.strerror or error}.")
        except ValueError as error:
            self.problem(str(error).strip())

    def settle(self) -> None:
        """Raise all the problems so far, if there are any."""
        if problems := list(dict.fromkeys(self.problems)):
            heading = f"The {'study' if self.in_study_file else 'table'} has {len(problems)} problem(s):"
            more = [f"And {len(problems) - MOST_PROBLEMS} more."] if len(problems) > MOST_PROBLEMS else []
            raise Problems("\n- ".join([heading, *problems[:MOST_PROBLEMS], *more]))
