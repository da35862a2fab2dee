"""Who in a cohort can be staged, with which label, and by which of the DIML paper's features."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from galenb.clinical import main_score
from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.estimators import require_choice
from galenb.metric.features import diml_features

SMALLEST_STAGE = 5  # a stage with fewer subjects is too rare to learn: our choice, as a round small number


def stage_ranks(cohort: Cohort) -> np.ndarray:
    """Each visit's position in the cohort's stages, or -1 with no diagnosis."""
    if not cohort.about.stages:
        raise NotApplicable("Staging needs diagnoses and their order, from healthy to worst (`stages`).")
    return pd.Index(cohort.about.stages, dtype=object).get_indexer(pd.Index(cohort.diagnosis, dtype=object))


def last_diagnosed(cohort: Cohort) -> tuple[Cohort, np.ndarray]:
    """The histories up to each subject's last diagnosed visit, and the rank of their stage at that visit."""
    history = cohort.until(cohort.last_where(stage_ranks(cohort) >= 0))
    return history, stage_ranks(history)[history.last]


def severity_of(cohort: Cohort) -> np.ndarray:
    """The main score at each visit, or NaN where the cohort has none."""
    name = main_score(cohort.scores)
    return np.full(len(cohort.owner), np.nan) if name is None else cohort.score(name)


def common_stages(ranks: np.ndarray) -> np.ndarray:
    """The ranks that enough subjects have."""
    common = np.flatnonzero(np.bincount(ranks[ranks >= 0]) >= SMALLEST_STAGE)
    if len(common) < 2:
        raise NotApplicable(f"The comparison needs two groups of at least {SMALLEST_STAGE} subjects each.")
    return common


@dataclass(frozen=True)
class Selection:
    """Subjects to stage, with a row for each in every table and array but `in_time`."""

    X: pd.DataFrame
    in_time: np.ndarray  # which columns of X are known at the label's visit
    y: np.ndarray  # positions in `stages`
    severity: np.ndarray
    stages: tuple[str, ...]
    caption: str

    @property
    def pairs(self) -> dict[str, tuple[str, str]]:
        """The two-class tasks: each later stage, the worst first, against the healthiest."""
        healthiest, *later = self.stages
        return {f"{stage} vs {healthiest}": (healthiest, stage) for stage in reversed(later)}

    def task(self, stages: tuple[str, ...], *, later_features: bool) -> "Selection":
        """The subjects in these stages, with or without the features that were measured after their label."""
        y = pd.Index(stages).get_indexer(np.array(self.stages)[self.y])
        rows = y >= 0
        columns = self.in_time | later_features
        return replace(
            self,
            X=self.X.loc[rows, columns].reset_index(drop=True),
            in_time=self.in_time[columns],
            y=y[rows],
            severity=self.severity[rows],
            stages=stages,
        )


def select(cohort: Cohort, label: str = "baseline") -> Selection:
    """The subjects with `diml_features` and a diagnosis at the `label` visit, "baseline" or "follow-up"."""
    require_choice("label", label, ("baseline", "follow-up"))
    ranks = stage_ranks(cohort)
    found = diml_features(cohort)
    if label == "follow-up" and found.change.empty:
        raise NotApplicable("No subject has a follow-up scan.")
    visits = found.follow_up if label == "follow-up" else cohort.first[found.baseline.index]
    common = common_stages(ranks[visits])
    kept = np.isin(ranks[visits], common)
    visits = visits[kept]

    X = found.baseline.join(found.change)[kept].dropna(axis=1, how="all").reset_index(drop=True)
    at_baseline = X.columns.isin(found.baseline.columns)
    if not at_baseline.any():
        raise NotApplicable("No feature was measured at baseline.")
    y = np.searchsorted(common, ranks[visits])
    stages = tuple(str(cohort.about.stages[rank]) for rank in common)

    sizes = ", ".join(f"{n} {stage}" for n, stage in zip(np.bincount(y), stages, strict=True))
    caption = f"{len(y)} subjects ({sizes}), labelled at {label}. {found.note}"
    if not kept.all():
        caption += f" Left out: {np.sum(~kept)} with no diagnosis then, or in a stage of fewer than {SMALLEST_STAGE}."

    in_time = at_baseline | (label == "follow-up")
    return Selection(X, in_time, y, severity_of(cohort)[visits], stages, caption)
