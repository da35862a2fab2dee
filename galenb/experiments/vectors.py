"""How well each way of turning a subject into a vector lets each regressor predict their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from galenb.cohort import Cohort, require_cohort
from galenb.errors import NotApplicable
from galenb.estimators import require_choice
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
        Each turns a Cohort into (n_subjects, n_columns). It is fitted without `y`, and never sees a target.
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

    Examples
    --------
    >>> import galenb
    >>> from sklearn.linear_model import RidgeCV
    >>> representations = {"original": galenb.Baseline(), "Trajectory": galenb.Trajectory()}
    >>> errors = galenb.compare_vectors(galenb.load("oasis2"), representations, {"ridge": RidgeCV()})
    >>> errors.columns.tolist(), len(errors)
    (['representation', 'regressor', 'score', 'fold', 'rmse', 'relative'], 10)
    """
    require_estimators(representations)
    require_estimators(regressors)
    if not (representations and regressors):
        raise ValueError("Give at least one representation and one regressor.")
    task = prediction(cohort, visit, protocol, seed)

    fits = list(product(representations, task.training_sets()))
    work = [(representations[name], task.cohort, learners) for name, (learners, _) in fits]
    vectors: dict[tuple[str, int], np.ndarray] = {}
    for (name, (_, folds)), found in zip(fits, jobs.run(represent, work, "representations", cache), strict=True):
        vectors |= {(name, fold): found for fold in folds}

    cells = list(product(representations, regressors, range(N_FOLDS)))
    regressions = [(regressors[model], vectors[name, fold], task.Y, task.tests[fold]) for name, model, fold in cells]
    index = pd.MultiIndex.from_tuples(cells, names=["representation", "regressor", "fold"])
    errors = pd.DataFrame(jobs.run(regress, regressions, "regressors", cache), index)
    errors = errors.melt(var_name="score", value_name="rmse", ignore_index=False).reset_index()

    by_chance = pd.DataFrame([rmse(task.Y[test], task.Y[~test].mean()) for test in task.tests]).mean()
    errors["relative"] = 100 * errors.rmse / errors.score.map(by_chance)
    return errors[["representation", "regressor", "score", "fold", "rmse", "relative"]]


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
            return [(np.ones(len(self.Y), bool), list(range(N_FOLDS)))]
        return [(~test, [fold]) for fold, test in enumerate(self.tests)]

    def rank(self, r: int) -> int:
        """r, lowered where needed to stay below both the number of features and that of training subjects."""
        fewest_training = int(np.count_nonzero(~self.tests, axis=1).min())
        return max(1, min(r, self.cohort.features.shape[1] - 1, fewest_training - 1))


def prediction(cohort: Cohort, visit: str, protocol: str = LEAK_FREE, seed: int = 0) -> Prediction:
    """The task that `compare_vectors` sets. Both protocols have the same subjects, targets and folds."""
    require_choice("visit", visit, ("baseline", "last"))
    require_choice("protocol", protocol, PROTOCOLS)
    scored = require_cohort(cohort).scores.notna().any(axis=1).to_numpy()
    in_question = cohort.time > 0 if visit == "last" else cohort.time == 0
    targets = cohort.last_where(scored & in_question)

    Y = cohort.scores.iloc[targets[targets >= 0]].reset_index(drop=True)
    Y = Y.loc[:, (Y.count() >= FEWEST_SCORED) & (Y.nunique() > 1)]
    if Y.empty:
        raise NotApplicable(f"No score varies among at least {FEWEST_SCORED} subjects at the {visit} visit.")

    hidden = cohort.scores.drop(index=targets[targets >= 0]).reindex(cohort.scores.index)
    cohort = replace(cohort, scores=hidden, about=replace(cohort.about, trust=("*",)))  # folds share their units
    last_input = targets - 1 if visit == "last" else targets
    seen = cohort[targets >= 0] if protocol == PAPER else cohort.until(last_input)
    return Prediction(seen, Y, held_out(len(Y), N_FOLDS, seed), protocol)


def adjusted(cohort: Cohort, learners: np.ndarray) -> Cohort:
    """Everyone's volumes, adjusted for head size as the `learners` teach it."""
    return ICVAdjuster().fit(cohort[learners]).transform(cohort)


def represent(representation: Any, cohort: Cohort, learners: np.ndarray) -> np.ndarray:
    """Everyone's vector, with all that is learned taken from `learners`."""
    cohort = adjusted(cohort, learners)
    model = clone(representation, safe=False)
    if hasattr(model, "fit_transform"):
        learned = np.asarray(model.fit_transform(cohort[learners]))
    else:
        learned = np.asarray(model.fit(cohort[learners]).transform(cohort[learners]))
    if learned.ndim != 2 or len(learned) != learners.sum():
        raise ValueError(f"{type(model).__name__} must give a row for each subject, not the shape {learned.shape}.")

    vectors = np.empty((len(cohort), learned.shape[1]))
    vectors[learners] = learned
    if not learners.all():
        vectors[~learners] = model.transform(cohort[~learners])
    return vectors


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
