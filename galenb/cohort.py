"""Subjects, their visits and what was measured at each: the one data type."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from galenb.about import About
from galenb.errors import NotAMatrix, NotApplicable, nearest
from galenb.fingerprint import fingerprint
from galenb.intake import arguments, frames
from galenb.intake.cells import name_key
from galenb.intake.columns import Reader
from galenb.intake.log import WHOLE, Log
from galenb.intake.stages import Numbered, Stages
from galenb.intake.visits import Roles, arrange


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Visits sorted by subject, then time. Every field but the first and the last two has one row per visit."""

    subjects: np.ndarray  # (n,) ids
    owner: np.ndarray  # each visit's position in `subjects`
    time: np.ndarray  # years since the subject's baseline
    diagnosis: np.ndarray  # labels, None where unknown
    icv: np.ndarray
    features: pd.DataFrame
    scores: pd.DataFrame
    covariates: pd.DataFrame
    shapes: pd.DataFrame  # how this visit's hippocampal masks compare with the baseline's
    modalities: Mapping[str, tuple[str, ...]]
    about: About = field(default_factory=About)

    @classmethod
    def from_frame(
        cls,
        table: pd.DataFrame,
        *,
        subject: str,
        time: str,
        modalities: Mapping[str, Sequence[str]],
        time_unit: str | None = None,
        date_order: str | None = None,
        times: Mapping[Any, Any] | None = None,
        scores: Sequence[str] = (),
        ranges: Mapping[str, tuple[float, float]] | None = None,
        diagnosis: str | None = None,
        stages: Stages = (),
        covariates: Sequence[str] = (),
        categories: Sequence[str] = (),
        static: Sequence[str] = (),
        icv: str | None = None,
        volumes: Sequence[str] = (),
        structures: Mapping[str, Sequence[str]] | None = None,
        shapes: Sequence[str] = (),
        missing: Sequence[Any] | Mapping[str, Any] = (),
        censored: Sequence[str] = (),
        trust: Sequence[str] = (),
        exact_ids: bool = False,
        name: str = "cohort",
        simulated: bool = False,
        credit: str = "",
        min_follow_ups: int = 0,
        palindromic: Sequence[str] = (),
        planted: Sequence[str] = (),
        intake: Sequence[tuple[str, str, int]] = (),
    ) -> "Cohort":
        """Build a cohort from a table with one row per visit, in any order.

        The table gets the same checks as one in a study file, and an argument means what the study file's key of that
        name does. docs/interface.md lists them. A list of columns may hold patterns with * and ?.

        Examples
        --------
        >>> table = pd.DataFrame({"id": [1, 1, 2], "month": [0, 6, 0], "hip": [7.1, 7.0, 6.2], "MMSE": [29, 99, 25]})
        >>> cohort = Cohort.from_frame(
        ...     table, subject="id", time="month", modalities={"MRI": ["hip"]}, scores=["MMSE"], missing={"MMSE": [99]}
        ... )
        >>> cohort.time.tolist(), cohort.score("MMSE").tolist()
        ([0.0, 0.5, 0.0], [29.0, nan, 25.0])
        """
        log = Log(WHOLE, in_study_file=False, intake=[(source, what, count) for source, what, count in intake])
        arguments.check(table, time_unit, date_order, stages, min_follow_ups)
        reader = Reader(
            log,
            missing=arguments.codes_by_column(missing),
            censored=arguments.names("censored", censored),
            categories=arguments.names("categories", categories),
            trust=arguments.names("trust", trust),
            time_unit=time_unit,
            date_order=date_order,
            times=arguments.mapping("times", times),
        )
        roles = Roles(
            modalities=arguments.groups("modalities", modalities),
            scores=arguments.names("scores", scores),
            covariates=arguments.names("covariates", covariates),
            shapes=arguments.names("shapes", shapes),
        )
        about = About(
            name=name,
            simulated=simulated,
            credit=credit,
            static=arguments.names("static", static),
            volumes=arguments.names("volumes", volumes),
            ranges=arguments.mapping("ranges", ranges),
            structures=arguments.groups("structures", structures),
            palindromic=arguments.names("palindromic", palindromic),
            planted=arguments.names("planted", planted),
            min_follow_ups=min_follow_ups,
        )
        single = frames.Single(subject, time, diagnosis, icv)
        visits, roles, about = frames.read(table, single, roles, about, stages, exact_ids, reader)
        return cls(**arrange(visits, roles, about, log))

    def __len__(self) -> int:
        return len(self.subjects)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @cached_property
    def n_visits(self) -> np.ndarray:
        """Each subject's number of visits, the baseline included."""
        return np.bincount(self.owner, minlength=len(self))

    @cached_property
    def first(self) -> np.ndarray:
        """The row of each subject's baseline."""
        return np.cumsum(self.n_visits) - self.n_visits

    @property
    def last(self) -> np.ndarray:
        """The row of each subject's latest visit."""
        return self.first + self.n_visits - 1

    @property
    def fingerprint(self) -> str:
        """A hash of everything in the cohort: its values, its columns' names and order, and their types.

        It is worked out afresh each time, so it follows an edit in place. It is the same in every process.
        """
        arrays = [self.subjects, self.owner, self.time, self.diagnosis, self.icv]
        tables = [self.features, self.scores, self.covariates, self.shapes]
        stages = np.array(self.about.stages, dtype=object)  # as an array, so that their types count too
        return fingerprint([*arrays, *tables, dict(self.modalities), self.about, stages])

    def __getitem__(self, rows: Any) -> "Cohort":
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        counts = self.n_visits[chosen]
        owner = np.repeat(np.arange(len(chosen)), counts)
        visits = np.arange(len(owner)) + (self.first[chosen] - (np.cumsum(counts) - counts))[owner]
        return self._take(visits, owner, self.subjects[chosen])

    def _take(self, visits: np.ndarray, owner: np.ndarray, subjects: np.ndarray) -> "Cohort":
        parts = {name: getattr(self, name)[visits] for name in ("time", "diagnosis", "icv")}
        for name in ("features", "scores", "covariates", "shapes"):
            parts[name] = getattr(self, name).take(visits).reset_index(drop=True)
        return replace(self, subjects=subjects, owner=owner, **parts)

    def until(self, rows: np.ndarray) -> "Cohort":
        """Each subject's visits up to and including their entry in `rows`. A subject left with none is dropped."""
        visits = np.flatnonzero(np.arange(len(self.owner)) <= rows[self.owner])
        kept, owner = np.unique(self.owner[visits], return_inverse=True)
        return self._take(visits, owner, self.subjects[kept])

    def last_where(self, mask: np.ndarray) -> np.ndarray:
        """The row of each subject's latest visit at which `mask` holds, or -1."""
        rows = np.full(len(self), -1)
        np.maximum.at(rows, self.owner[mask], np.flatnonzero(mask))
        return rows

    def earliest(self, values: Any) -> pd.DataFrame:
        """Each subject's first known value in each column of a per-visit table, such as `covariates`."""
        return pd.DataFrame(values).groupby(self.owner).first()

    def usual_wait(self) -> np.ndarray:
        """Each subject's mean years between visits; 0 with a single visit."""
        return self.time[self.last] / np.maximum(self.n_visits - 1, 1)

    def score(self, name: str) -> np.ndarray:
        """One score at every visit."""
        if name not in self.scores:
            known = list(self.scores)
            raise NotApplicable(f"The cohort has no score {name!r}; it has {known}.{nearest(name, known)}")
        return self.scores[name].to_numpy(float)

    def hold_out(self, score: str) -> tuple["Cohort", np.ndarray, np.ndarray]:
        """The history before each subject's last scored visit, the score there, and the years between the two.

        Subjects with no visit before a scored one are left out; the history's `subjects` says who remains.
        """
        values = self.score(score)
        target = self.last_where(~np.isnan(values))
        rows = target[target > self.first]
        if not len(rows):
            raise NotApplicable(f"No subject has a {score} score after their baseline, so none can be held out.")
        return self.until(target - 1), values[rows], self.time[rows] - self.time[rows - 1]

    def only(self, modalities: Sequence[str]) -> "Cohort":
        """The same visits with these modalities alone."""
        for name in modalities:
            if name not in self.modalities:
                raise ValueError(f"The cohort has no modality {name!r}.{nearest(name, self.modalities)}")
        kept = {name: self.modalities[name] for name in modalities}
        return replace(self, modalities=kept, features=self.features[[c for cs in kept.values() for c in cs]])

    def sample(self, n: int, seed: int = 0) -> "Cohort":
        """At most `n` subjects, drawn without replacement."""
        return self if n >= len(self) else self[np.sort(np.random.default_rng(seed).permutation(len(self))[:n])]

    def to_frame(self) -> pd.DataFrame:
        """One row per visit: subject, time, diagnosis, then the features and the scores. `export` gives the rest."""
        diagnosis = self.diagnosis
        if any(isinstance(label, Numbered) for label in self.about.stages):
            diagnosis = np.array([float(d) if isinstance(d, Numbered) else d for d in diagnosis], dtype=object)
        head = pd.DataFrame({"subject": self.subjects[self.owner], "time": self.time, "diagnosis": diagnosis})
        return pd.concat([head, self.features, self.scores], axis=1)

    def export(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        """A table of everything in the cohort, and the arguments with which `from_frame` builds it again.

        The arguments are plain values, so `json` can store them beside the table.

        Examples
        --------
        >>> table = pd.DataFrame({"id": [1, 2], "years": 0, "hip": [7.1, 6.2], "sex": ["F", "M"]})
        >>> cohort = Cohort.from_frame(table, subject="id", time="years", modalities={"MRI": "hip"}, covariates="sex")
        >>> exported, layout = cohort.export()
        >>> Cohort.from_frame(exported, **layout).fingerprint == cohort.fingerprint
        True
        """
        measures = pd.concat([self.features, self.scores, self.shapes], axis=1)
        for name in self.covariates.columns.intersection(measures.columns):
            if not np.array_equal(self.covariates[name], measures[name], equal_nan=True):
                raise ValueError(f"{name!r} is a covariate and a measure with other values. Export before adjusting.")
        measures = pd.concat([measures, self.covariates.drop(columns=measures.columns, errors="ignore")], axis=1)

        head = {"subject": self.subjects[self.owner], "time": self.time, "diagnosis": self.diagnosis, "icv": self.icv}
        names = {role: _unused(role, measures.columns) for role in head}
        about = asdict(self.about)
        trust = [names.get(name, name) for name in self.about.trust]
        layout = about | names
        layout |= {
            "time_unit": "years",
            "modalities": dict(self.modalities),
            "scores": list(self.scores),
            "covariates": list(self.covariates),
            "categories": list(self.covariates.select_dtypes(exclude="number")),
            "shapes": list(self.shapes),
            "exact_ids": True,
            # What was declared of columns that `only` has since left out no longer applies.
            "static": [name for name in self.about.static if name in self.modalities],
            "volumes": [name for name in self.about.volumes if name in self.features],
            "structures": {name: parts for name, parts in about["structures"].items() if set(parts) <= set(measures)},
            "ranges": {name: limits for name, limits in about["ranges"].items() if name in self.scores},
            "trust": [name for name in trust if name in measures or name in names.values()],
        }
        return pd.concat([pd.DataFrame(head).rename(columns=names), measures], axis=1), layout

    def summary(self) -> pd.Series:
        """The cohort in a few lines, with no participant's values."""
        stages = pd.Series(self.diagnosis[self.first]).value_counts()
        named = {s: f"at {s}" if isinstance(s, Numbered) else s for s in self.about.stages or stages.index}
        lines = {
            "subjects": len(self),
            "visits": len(self.owner),
            "years followed, median": f"{np.median(self.time[self.last]):.1f}" if len(self) else "",
            "features": ", ".join(f"{len(columns)} {name}" for name, columns in self.modalities.items()),
            "scores": ", ".join(map(str, self.scores)),
            "covariates": ", ".join(map(str, self.covariates)),
            "baseline diagnosis": ", ".join(f"{stages.get(s, 0)} {name}" for s, name in named.items()),
        }
        return pd.Series({key: value for key, value in lines.items() if value != ""}, name=self.about.label)

    def __repr__(self) -> str:
        return f"Cohort({self.about.label}; " + "; ".join(f"{k}: {v}" for k, v in self.summary().items()) + ")"

    def _repr_html_(self) -> str:
        return self.summary().to_frame().to_html()

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotAMatrix("A Cohort is not a matrix. Put Baseline, GALE or Trajectory first in the pipeline.")


def _unused(name: str, taken: pd.Index) -> str:
    """`name`, with as many underscores after it as it takes to differ from the user's columns."""
    keys = set(map(name_key, taken))
    while name_key(name) in keys:
        name += "_"
    return name


def require_cohort(given: object) -> Cohort:
    """`given`, if it is a Cohort with subjects in it."""
    if not isinstance(given, Cohort):
        raise ValueError(f"Expected a Cohort, not {type(given).__name__}. Build one with Cohort.from_frame.")
    if not len(given):
        raise ValueError("The cohort has no subjects.")
    return given


def require_row_order(values: object, rows: pd.Index, argument: str) -> None:
    """Values are taken by position, so a Series whose index shows another order than `rows` is refused."""
    if not isinstance(values, pd.Series) or values.index.equals(rows):
        return
    same_rows = set(values.index) == set(rows)
    if same_rows or not values.index.is_monotonic_increasing:
        raise ValueError(
            f"{argument} is a Series whose index is not in the order of the rows that it goes with. Align it with "
            ".loc, or pass .to_numpy() if it is right by position."
        )


def require_names(table: pd.DataFrame, names: Sequence[str]) -> None:
    if absent := [name for name in names if name not in table]:
        raise ValueError(
            f"The model was fitted on {len(absent)} column(s) that this cohort lacks: {absent[:10]}."
            + nearest(absent[0], table)
        )


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """The columns that a model was fitted on, matched by name, as a (visits, len(names)) array."""
    require_names(table, names)
    return np.array(table[list(names)], dtype=float, order="C")
