"""Subjects, their visits and what was measured at each: the one data type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import joblib
import numpy as np
import pandas as pd

from galenb import frames
from galenb.errors import NotApplicable, nearest


@dataclass(frozen=True)
class About:
    """What is known of a cohort besides its measurements. It holds no participant rows or ids."""

    name: str = "cohort"
    simulated: bool = False
    credit: str = ""
    stages: tuple[Any, ...] = ()  # diagnoses from healthy to worst; empty when the order is unknown
    static: tuple[str, ...] = ()  # modalities that were measured once
    volumes: tuple[str, ...] = ()  # features to adjust for ICV
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # a score's lowest and highest value
    structures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # a DIML structure's columns, summed
    planted: tuple[str, ...] = ()  # features that the simulator ties to the disease
    min_follow_ups: int = 0  # the inclusion rule for GALE's tables
    intake: tuple[tuple[str, str, int], ...] = ()  # (source, what happened, how many)

    @property
    def label(self) -> str:
        """The name as captions give it, which always says when the data are simulated."""
        return f"{self.name} (simulated)" if self.simulated and "simulated" not in self.name.lower() else self.name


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
        time_unit: str = "years",
        scores: Sequence[str] = (),
        diagnosis: str | None = None,
        covariates: Sequence[str] = (),
        icv: str | None = None,
        shapes: Sequence[str] = (),
        **about: Any,
    ) -> "Cohort":
        """Build a cohort from a table with one row per visit, in any order.

        `time` holds numbers in `time_unit`, dates or visit codes. Further keywords, such as `stages` and
        `volumes`, are the fields of `About`.
        """
        fields, facts = frames.unpack(
            table, subject, time, time_unit, modalities, scores, diagnosis, covariates, icv, shapes, about
        )
        return cls(**fields, about=About(**facts))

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

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything in the cohort."""
        numbers = [self.owner, self.time, self.icv, self.features, self.scores, self.shapes]
        words = [self.subjects, self.diagnosis, self.covariates, self.covariates.columns, self.scores.columns]
        arrays = [np.ascontiguousarray(part, dtype=float) for part in numbers]
        return joblib.hash([arrays, repr([np.asarray(w).tolist() for w in words] + [self.modalities, self.about])])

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
        """One row per visit: subject, time, diagnosis, then the features and the scores."""
        head = pd.DataFrame({"subject": self.subjects[self.owner], "time": self.time, "diagnosis": self.diagnosis})
        return pd.concat([head, self.features, self.scores], axis=1)

    def summary(self) -> pd.Series:
        """The cohort in a few lines, with no participant's values."""
        stages = pd.Series(self.diagnosis[self.first]).value_counts()
        lines = {
            "subjects": len(self),
            "visits": len(self.owner),
            "years followed, median": f"{np.median(self.time[self.last]):.1f}" if len(self) else "",
            "features": ", ".join(f"{len(columns)} {name}" for name, columns in self.modalities.items()),
            "scores": ", ".join(map(str, self.scores)),
            "covariates": ", ".join(map(str, self.covariates)),
            "baseline diagnosis": ", ".join(f"{stages.get(s, 0)} {s}" for s in self.about.stages or stages.index),
        }
        return pd.Series({key: value for key, value in lines.items() if value != ""}, name=self.about.label)

    def __repr__(self) -> str:
        return f"Cohort({self.about.label}; " + "; ".join(f"{k}: {v}" for k, v in self.summary().items()) + ")"

    def _repr_html_(self) -> str:
        return self.summary().to_frame().to_html()

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("A Cohort is not a matrix. Put GALE first in the pipeline, or call to_frame().")


def require_cohort(given: object) -> Cohort:
    """`given`, if it is a Cohort with subjects in it."""
    if not isinstance(given, Cohort):
        raise ValueError(f"Expected a Cohort, not {type(given).__name__}. Build one with Cohort.from_frame.")
    if not len(given):
        raise ValueError("The cohort has no subjects.")
    return given


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """The columns that a model was fitted on, matched by name, as a (visits, len(names)) array."""
    if absent := [name for name in names if name not in table]:
        raise ValueError(
            f"The model was fitted on {len(absent)} column(s) that this cohort lacks: {absent[:10]}."
            + nearest(absent[0], table)
        )
    return np.array(table[list(names)], dtype=float, order="C")
