"""Progression: the risk of reaching a stage within a horizon.

This module turns a Cohort into the rows and columns of a hazard model. `onset` says what befell each subject, and
`hazard` fits the model.
"""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable
from galenb.history import carry, common, quantities
from galenb.intake.stages import places
from galenb.privacy import FEWEST_SUBJECTS
from galenb.trajectory import hazard, inputs, kalman, onset

# The visits from which a subject is followed on, counted from 0 among those at which they are at risk. They thin out,
# so that a long history does not give a row for every visit.
LANDMARKS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256])
DAY = 1 / 365.25  # in years. A death is known to the day, so that is the width of its interval.
STAGE_WEIGHT = 4  # of the columns that give the stage. Stages differ severalfold in risk, so their penalty is eased.


class Progression(inputs.HistoryReader):
    """Give each subject's risk of reaching a stage within a horizon, from their history. There is nothing to tune.

    It reads what the Forecaster reads: the covariates, and the levels and slopes of the markers, the scores and the
    stage. It learns by cutting each training subject's history short, at many visits, and fitting a Weibull hazard to
    what came next. An onset is known only to lie between two visits. A subject who leaves counts for as long as they
    were seen.

    If the cohort records deaths, they get a hazard of their own, and the risk is that of reaching the stage before
    dying. If not, those who died count as having left, and the risk is that of a subject who lives to the horizon.

    Parameters
    ----------
    to : stage or None, default=None
        The stage to reach. A later one counts too. None means any stage later than the subject's own.

    Attributes
    ----------
    n_subjects_ : int
        The training subjects who were ever at risk.
    n_events_ : int
        Those of them who were seen to progress.
    onset_ : ndarray of shape (n_inputs + 1,)
        The coefficients of the hazard of progressing, and then the logarithm of its shape.
    death_ : ndarray of shape (n_inputs + 1,) or None
        The same for death. It is None if fewer than five subjects died while they were followed and at risk.
    usual_span_ : float
        The mean years for which a history was followed on, in training. It is the hazards' unit of time.
    stage_shares_ : ndarray of shape (n_stages,)
        The share of training histories that end in each stage, or 0 for a stage of fewer than five subjects.
    moments_ : list
        How each block of inputs is standardised.
    screens_ : list
        The weights that sum each wide modality into one input.
    trajectory_, categories_, scores_, stages_, mean_, scale_, dynamics_, sizes_
        As in `Forecaster`.

    See Also
    --------
    Forecaster : Forecasts a score from the same summaries.

    Examples
    --------
    >>> import galenb
    >>> cohort = galenb.load("oasis2")
    >>> progression = galenb.Progression().fit(cohort[:120])
    >>> soon = progression.predict_risk(cohort[120:], horizon=2.0)
    >>> later = progression.predict_risk(cohort[120:], horizon=5.0)
    >>> soon.shape, bool((soon <= later).all())
    ((30,), True)
    """

    def __init__(self, to: Any = None) -> None:
        self.to = to

    def fit(self, cohort: Cohort, y: object = None) -> "Progression":
        """Learn from the cohort's diagnoses, and from its deaths if it has any.

        Parameters
        ----------
        cohort : Cohort
            The training subjects' whole histories.
        y : None
            Must be None: the targets are the cohort's own later diagnoses.

        Returns
        -------
        self : Progression
            The fitted model.

        Raises
        ------
        NotApplicable
            If the cohort has no ordered stages, or fewer than 10 subjects were seen to progress.
        """
        if y is not None:
            raise ValueError("Progression takes whole histories and no y: it reads the cohort's own later diagnoses.")
        origin, weight = _landmarks(require_cohort(cohort), self.to)
        spells = onset.spells(cohort, self.to, origin)
        owner = cohort.owner[origin]
        progressed, died = np.isfinite(spells.found), np.isfinite(spells.died)
        n_subjects, n_events = len(np.unique(owner)), len(np.unique(owner[progressed]))
        if n_events < onset.FEWEST_EVENTS:
            raise NotApplicable(
                f"Of the {n_subjects} subjects at risk, {n_events} progressed. "
                f"A model of risk needs at least {onset.FEWEST_EVENTS} who did."
            )
        self.n_subjects_, self.n_events_ = n_subjects, n_events
        self._learn_inputs(cohort, common(cohort.scores, cohort), list(cohort.about.stages))
        self.stage_shares_ = _stage_shares(cohort, origin, weight)
        exposure = hazard.exposures(spells.well, spells.found)
        self.usual_span_ = float(np.average(exposure, weights=weight))

        # A wide modality is screened for features that go with more events than a constant hazard would give.
        blocks, wide = self._summaries(cohort)
        self.moments_ = [inputs.limited_moments(block) for block in blocks]
        excess = progressed - np.average(progressed, weights=weight) * exposure / self.usual_span_
        counted = _counted_once(weight, owner, progressed)
        self.screens_ = [inputs.screen(Z, origin, excess, counted) for Z in wide]
        fold = np.unique(owner, return_inverse=True)[1] % inputs.N_FOLDS
        screened = inputs.screened_out_of_fold(wide, origin, excess, counted, fold)
        X, block = self._design(cohort, blocks, origin, screened)

        # For the onset, the dead are censored at their last diagnosis: they may have progressed unseen after it.
        span = self.usual_span_
        self.onset_ = hazard.fit(hazard.Rows(X, block, spells.well / span, spells.found / span, counted))
        self.death_ = None
        if len(np.unique(owner[died])) >= FEWEST_SUBJECTS:
            last_seen = np.where(progressed, spells.found, spells.well)
            alive = np.where(died, spells.died, last_seen).clip(0)
            dead = np.where(died, alive + DAY, np.inf)
            counted = _counted_once(weight, owner, died)
            self.death_ = hazard.fit(hazard.Rows(X, block, alive / span, dead / span, counted))
        return self

    def predict_risk(self, history: Cohort, horizon: Any = 5.0) -> np.ndarray:
        """Give the risk of progressing within `horizon` years of each subject's last visit.

        A subject's stage is their latest diagnosis. One who is already at the stage `to`, or beyond it, gets 1. With
        `to=None`, one in the last stage gets 0, since there is no later one. A subject who has never had a diagnosis
        is taken to be at risk, in the mix of stages that was usual in training.

        Parameters
        ----------
        history : Cohort
            Subjects with the columns of training, which are matched by name. One visit is enough, with any gaps.
        horizon : float or array-like of shape (n_subjects,), default=5.0
            Years after the last visit, 0 or more: one number for everyone, or one for each subject.

        Returns
        -------
        risk : ndarray of shape (n_subjects,)
            From 0 to 1, and never lower for a longer horizon. Entry i belongs to `history.subjects[i]`.
        """
        check_is_fitted(self, "onset_")
        years = inputs.checked_horizon(horizon, require_cohort(history))
        blocks, wide = self._summaries(history)
        self._require_same_units(history)

        origin = history.last
        screened = inputs.screened(wide, self.screens_, origin)
        X, _ = self._design(history, blocks, origin, screened)
        risk = hazard.incidence(self.onset_, self.death_, X, years / self.usual_span_)
        settled = 0.0 if self.to is None else 1.0
        return np.where(self.at_risk(history), risk, settled)

    def at_risk(self, history: Cohort) -> np.ndarray:
        """Tell who can still progress after their last visit.

        Parameters
        ----------
        history : Cohort
            As for `predict_risk`.

        Returns
        -------
        at_risk : ndarray of bool of shape (n_subjects,)
            False for a subject whose latest diagnosis is `to` or beyond it, or is the last stage.
        """
        check_is_fitted(self, "onset_")
        place = self._latest_place(require_cohort(history))[history.last]
        return np.isnan(place) | onset.can_progress(place, self.stages_, self.to)

    def _latest_place(self, cohort: Cohort) -> np.ndarray:
        """At each visit, the place of the subject's latest diagnosis among the stages, or NaN."""
        return carry(places(cohort.diagnosis, self.stages_)[:, None], cohort)[:, 0]

    def _summaries(self, cohort: Cohort) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """At each visit: the blocks of inputs, and the latest values of each wide modality."""
        (covariates, *markers), wide, _ = self._markers(cohort)

        # Each covariate is a block of its own. Age often outweighs all else, and must not share a penalty with sex.
        widths = [1] * len(quantities(self.categories_))
        widths += [len(levels) for levels in self.categories_.values() if levels is not None]
        blocks = np.hsplit(covariates, np.cumsum(widths[:-1], dtype=int)) + markers

        states = kalman.follow(self._standard_assessments(cohort), cohort.time, self.dynamics_)
        scores = slice(0, -1)  # the last assessment is the stage, which `_design` takes as it was last diagnosed
        return [*blocks, states.level[:, scores], states.slope[:, scores]], wide

    def _design(
        self, cohort: Cohort, blocks: list[np.ndarray], origin: np.ndarray, screened: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The hazards' columns for histories that end at the visits `origin`, and each column's block."""
        place = self._latest_place(cohort)[origin, None]
        stage = (place == np.arange(len(self.stages_))) - self.stage_shares_
        known = ~np.isnan(place) & (self.stage_shares_ > 0)
        followed = np.log1p(cohort.time[origin, None] / self.usual_span_)

        constant = np.ones((len(origin), 1))
        parts = [constant, followed, STAGE_WEIGHT * known * stage, screened]
        parts += inputs.standard_blocks(blocks, self.moments_, origin)
        return inputs.side_by_side(parts)


def _landmarks(cohort: Cohort, to: Any) -> tuple[np.ndarray, np.ndarray]:
    """The visits at which the training histories end, and their weights: 1, 1/2, 1/3 and so on within a subject.

    A weight depends on the past alone. If each subject's weights summed to 1, those who progress early would have
    fewer and heavier rows, and every risk would come out too high.
    """
    visits = np.flatnonzero(onset.at_risk(cohort, to))
    owner = cohort.owner[visits]
    n_earlier = np.arange(len(visits)) - np.searchsorted(owner, owner)
    chosen = np.isin(n_earlier, LANDMARKS)
    return visits[chosen], 1 / (1 + n_earlier[chosen])


def _counted_once(weight: np.ndarray, owner: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """The weights, scaled to count each subject's event once in all, though it ends several of their spells."""
    return weight * len(np.unique(owner[happened])) / weight[happened].sum()


def _stage_shares(cohort: Cohort, origin: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The share of the histories that end in each stage. A stage with too few subjects to learn from gets 0."""
    place = places(cohort.diagnosis[origin], cohort.about.stages)
    shares = np.zeros(len(cohort.about.stages))
    for stage in range(len(shares)):
        here = place == stage
        if len(np.unique(cohort.owner[origin[here]])) >= FEWEST_SUBJECTS:
            shares[stage] = np.average(here, weights=weight)
    return shares
