"""How well each way of turning a subject into a vector lets each regressor predict their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from galenb.baseline import Baseline
from galenb.cohort import Cohort, require_markers, with_units_trusted
from galenb.errors import NotApplicable
from galenb.estimators import require_choice, subject_matrix
from galenb.experiments import jobs
from galenb.experiments.folds import LEAK_FREE, PAPER, PROTOCOLS, held_out, last_step, require_estimators
from galenb.prepare import ICVAdjuster

N_FOLDS = 5  # as in the GALE paper
FEWEST_SCORED = 20  # subjects with a score, for it to be predicted


def compare_vectors(
    cohort: Cohort,
    representations: Mapping[str, Any],
    regressors: Mapping[str, Any],
    *,
    visit: str = "last",
    protocol: str = LEAK_FREE,
    seed: int = 0,
    cache: str = "",
) -> pd.DataFrame:
    """Predict every score from every representation with every regressor, in five folds of subjects.

    Parameters
    ----------
    cohort : Cohort
        Its declared volumes are adjusted for head size first, by the same subjects that a representation learns from.
    representations : dict of name to transformer
        Each turns a Cohort into (n_subjects, n_columns). Its `y` holds the scores of the subjects that it
        learns from: a column for each score, or a vector if there is one. The Cohort itself holds no target.
    regressors : dict of name to regressor
        Each gets the vectors as they are, and is fitted on the training fold, for one score at a time.
    visit : {"last", "baseline"}, default="last"
        Whose scores are the targets: each subject's last scored follow-up's, or their baseline's.
    protocol : {"leak-free", "paper"}, default="leak-free"
        Leak-free, a representation learns from the training fold, and sees no visit after a baseline score, and only
        the visits before a last one. In our reading of the paper, it learns from everyone and sees every visit.
    seed : int, default=0
        Chooses the folds, which are the same under both protocols.
    cache : str, default=""
        A folder in which finished fits are kept, so that a killed run can carry on. By default none are kept.

    Returns
    -------
    DataFrame
        A row for each `representation`, `regressor`, `score` and `fold`. `rmse` is in the score's units. `relative`
        is that as a percentage of the error from predicting the training mean, so that scores can be pooled.
        `from_pca` is how far vectors that are shorter than the baseline lie from PCA's, in percent of their size.
        `setting` is what a representation chose for itself, if it says so in `chosen_`.

    Examples
    --------
    >>> import galenb
    >>> from sklearn.linear_model import RidgeCV
    >>> representations = {"original": galenb.Baseline(), "Trajectory": galenb.Trajectory()}
    >>> errors = galenb.compare_vectors(galenb.load("oasis2"), representations, {"ridge": RidgeCV()})
    >>> errors.columns[:6].tolist(), len(errors)
    (['representation', 'regressor', 'score', 'fold', 'rmse', 'relative'], 10)
    """
    require_estimators(representations)
    require_estimators(regressors)
    if not (representations and regressors):
        raise ValueError("Give at least one representation and one regressor.")
    task = prediction(cohort, visit, protocol, seed)
    trials = {(name,): Trial(task, representation, regressors) for name, representation in representations.items()}
    return run_trials(trials, ["representation"], cache)


@dataclass(frozen=True)
class Prediction:
    """One visit's scores, and what a protocol allows a method to see of the subjects who have them."""

    cohort: Cohort
    Y: pd.DataFrame  # (n, scores), with NaN for a gap
    tests: np.ndarray  # (folds, n): who is held out
    protocol: str

    def training_sets(self) -> list[tuple[np.ndarray, list[int]]]:
        """Each group of subjects that a representation learns from, with the folds that it serves."""
        if self.protocol == PAPER:
            return [(np.ones(len(self.Y), bool), list(range(len(self.tests))))]
        return [(~test, [fold]) for fold, test in enumerate(self.tests)]

    def error_of_the_mean(self) -> pd.Series:
        """Each score's RMSE from predicting the training mean, averaged over the folds."""
        return pd.DataFrame([rmse(self.Y[test], self.Y[~test].mean()) for test in self.tests]).mean()

    def rank(self, r: int) -> int:
        """r, lowered where needed to stay below both the number of features and that of training subjects."""
        fewest_training = int(np.count_nonzero(~self.tests, axis=1).min())
        return max(1, min(r, self.cohort.features.shape[1] - 1, fewest_training - 1))


def prediction(cohort: Cohort, visit: str, protocol: str = LEAK_FREE, seed: int = 0) -> Prediction:
    """The task that `compare_vectors` sets. Both protocols have the same subjects, targets and folds."""
    require_choice("visit", visit, ("baseline", "last"))
    require_choice("protocol", protocol, PROTOCOLS)
    scored = require_markers(cohort, "A comparison of vectors").scores.notna().any(axis=1).to_numpy()
    in_question = cohort.time > 0 if visit == "last" else cohort.time == 0
    targets = cohort.last_where(scored & in_question)

    Y = cohort.scores.iloc[targets[targets >= 0]].reset_index(drop=True)
    Y = Y.loc[:, (Y.count() >= FEWEST_SCORED) & (Y.nunique() > 1)]
    if Y.empty:
        raise NotApplicable(f"No score varies among at least {FEWEST_SCORED} subjects at the {visit} visit.")

    hidden = cohort.scores.drop(index=targets[targets >= 0]).reindex(cohort.scores.index)
    cohort = with_units_trusted(replace(cohort, scores=hidden))
    last_input = targets - 1 if visit == "last" else targets
    seen = cohort[targets >= 0] if protocol == PAPER else cohort.until(last_input)
    return Prediction(seen, Y, held_out(len(Y), N_FOLDS, seed), protocol)


class Trial(NamedTuple):
    """One representation, and the regressors that it is given to, on one task."""

    task: Prediction
    representation: Any
    regressors: Mapping[str, Any]


class Represented(NamedTuple):
    """What a representation made of one training set. `compare_vectors` explains the last two."""

    vectors: np.ndarray  # everyone's
    from_pca: float
    setting: str


def run_trials(trials: Mapping[tuple, Trial], names: Sequence[str], cache: str = "") -> pd.DataFrame:
    """The rows of `compare_vectors`, for trials on any number of cohorts. Their keys fill the columns `names`."""
    fits = [(key, learners, folds) for key, trial in trials.items() for learners, folds in trial.task.training_sets()]
    work = [(trials[key].representation, trials[key].task, learners) for key, learners, _ in fits]
    represented = jobs.run(represent, work, "representations", cache)

    cells, regressions = [], []
    for (key, _, folds), found in zip(fits, represented, strict=True):
        task, _, regressors = trials[key]
        for (name, regressor), fold in product(regressors.items(), folds):
            cells.append((key, name, fold, found))
            regressions.append((regressor, found.vectors, task.Y, task.tests[fold]))
    errors = jobs.run(regress, regressions, "regressors", cache)

    by_chance = {key: trial.task.error_of_the_mean() for key, trial in trials.items()}
    rows = []
    for (key, name, fold, found), by_score in zip(cells, errors, strict=True):
        for score, error in by_score.items():
            relative = 100 * error / by_chance[key][score]
            rows.append((*key, name, score, fold, error, relative, found.from_pca, found.setting))
    return pd.DataFrame(rows, columns=[*names, "regressor", "score", "fold", "rmse", "relative", "from_pca", "setting"])


def adjusted(cohort: Cohort, learners: np.ndarray) -> Cohort:
    """Everyone's volumes, adjusted for head size as the `learners` teach it."""
    return ICVAdjuster().fit(cohort[learners]).transform(cohort)


def represent(representation: Any, task: Prediction, learners: np.ndarray) -> Represented:
    """Everyone's vector, with all that is learned taken from `learners`."""
    cohort = adjusted(task.cohort, learners)
    train, others = cohort[learners], cohort[~learners]
    y = task.Y[learners].squeeze(axis=1).to_numpy()
    model = clone(representation, safe=False)
    rows = model.fit_transform(train, y) if hasattr(model, "fit_transform") else model.fit(train, y).transform(train)
    learned = subject_matrix(rows, train)

    vectors = np.empty((len(cohort), learned.shape[1]))
    vectors[learners] = learned
    if len(others):
        vectors[~learners] = subject_matrix(model.transform(others), others)
    return Represented(vectors, distance_from_pca(learned, train), getattr(model, "chosen_", ""))


def distance_from_pca(vectors: np.ndarray, cohort: Cohort) -> float:
    """How far vectors lie from as many principal components of the baselines, in percent of their size.

    They are first turned to fit those best, since a rotation changes nothing for ridge regression. If this is near 0,
    a comparison with PCA cannot come out either way. It is NaN for vectors that are no shorter than the baseline.
    """
    centred = vectors - vectors.mean(axis=0)
    size = np.sum(centred**2)
    if vectors.shape[1] >= cohort.features.shape[1] or not size > 0:
        return np.nan
    U, lengths, _ = np.linalg.svd(Baseline().fit_transform(cohort), full_matrices=False)
    components = (U * lengths)[:, : vectors.shape[1]]
    agreement = np.linalg.norm(components.T @ centred, "nuc")  # the most that any rotation can give
    misfit = size + np.sum(components**2) - 2 * agreement
    return float(100 * np.sqrt(max(misfit, 0) / size))


def regress(regressor: Any, X: np.ndarray, Y: pd.DataFrame, test: np.ndarray) -> pd.Series:
    """Each score's RMSE on the rows `test`, having learned from the other rows."""
    if getattr(last_step(regressor), "learns_scores_together", False):
        model = clone(regressor).fit(X[~test], Y[~test].to_numpy())
        return rmse(Y[test], model.predict(X[test]))
    guesses = []
    for y in Y.to_numpy().T:
        train = ~test & ~np.isnan(y)
        model = clone(regressor, safe=False)
        model.fit(X[train], y[train])
        guesses.append(model.predict(X[test]))
    if not np.isfinite(guesses).all():
        raise ValueError(f"{type(last_step(regressor)).__name__} must give one finite prediction for each subject.")
    return rmse(Y[test], np.column_stack(guesses))


def rmse(Y: pd.DataFrame, guess: np.ndarray | pd.Series) -> pd.Series:
    """The root mean squared error of each column, over its known values."""
    return ((Y - guess) ** 2).mean() ** 0.5
