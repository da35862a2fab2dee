"""GALE's Table 1 and Figure 1: how well each representation of a subject predicts their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments import regressors, tasks
from galenb.experiments.protocols import LEAK_FREE, PAPER, PROTOCOLS, assign_folds, paired
from galenb.gale.estimator import GALE
from galenb.gale.objective import leading_axes
from galenb.prepare import ICVAdjuster
from galenb.trajectory.summary import Trajectory

REPRESENTATIONS = ("original", "PCA", "GALE", "Trajectory")
FEWEST = 20  # subjects with a score, for it to be predicted
MEAN = "mean"


@dataclass(frozen=True)
class Prediction:
    """One target visit's scores, and what each protocol may see. Both have the same subjects and the same folds."""

    seen: dict[str, Cohort]  # by protocol
    Y: pd.DataFrame
    folds: np.ndarray

    def tests(self) -> list[np.ndarray]:
        return [self.folds == fold for fold in range(self.folds.max() + 1)]

    def learners(self, protocol: str) -> list[np.ndarray]:
        """For each fold, the subjects on whom a representation is fitted."""
        return [~test | (protocol == PAPER) for test in self.tests()]

    def rank(self, r: int) -> int:
        """r, lowered where needed to stay below both the number of features and the training size."""
        return max(1, min(r, self.seen[PAPER].features.shape[1] - 1, min((~test).sum() for test in self.tests()) - 1))


def prediction(cohort: Cohort, visit: str, n_folds: int = 5, seed: int = 0) -> Prediction:
    """The scores at the "baseline" visit, or at each subject's "last" scored one.

    The paper's protocol sees every visit. The leak-free one sees the baseline alone for a baseline score, and the
    earlier visits for a last score.
    """
    if visit not in ("baseline", "last"):
        raise ValueError(f"visit must be 'baseline' or 'last', not {visit!r}.")
    scored = cohort.scores.notna().any(axis=1).to_numpy()
    later = cohort.time > 0
    cohort = cohort[cohort.last_where(scored & (later == (visit == "last"))) >= 0]
    target = cohort.first if visit == "baseline" else cohort.last_where(cohort.scores.notna().any(axis=1).to_numpy())
    Y = cohort.scores.iloc[target].reset_index(drop=True)
    Y = Y.loc[:, (Y.count() >= FEWEST) & (Y.nunique() > 1)]
    if Y.empty:
        raise NotApplicable(f"No score varies among at least {FEWEST} subjects at the {visit} visit.")
    seen = {PAPER: cohort, LEAK_FREE: cohort.until(target - (visit == "last"))}
    return Prediction(seen, Y, assign_folds(len(cohort), n_folds, seed))


def adjusted(cohort: Cohort, learners: np.ndarray) -> Cohort:
    return ICVAdjuster().fit(cohort[learners]).transform(cohort)


def represent(cohort: Cohort, learners: np.ndarray, method: str, r: int, gammas: Sequence[Any]) -> np.ndarray:
    """Everyone's vector, with all that is learned taken from `learners`."""
    cohort = adjusted(cohort, learners)
    if method == "Trajectory":
        return make_pipeline(Trajectory(), StandardScaler()).fit(cohort[learners]).transform(cohort)
    model = GALE(r, *gammas)
    if method == "GALE":
        vectors = np.empty((len(cohort), r))
        vectors[learners] = model.fit_transform(cohort[learners])
        if not learners.all():
            vectors[~learners] = model.transform(cohort[~learners])
        return vectors
    model.learn_scales(cohort[learners])  # the controls start from the very baselines that GALE projects
    X = np.array([subject.x for subject in model.subjects(cohort)])
    return X if method == "original" else X @ leading_axes(X[learners], r)


def table1(
    task: Prediction,
    r: int = 60,
    gammas: Sequence[Any] = (),
    representations: Sequence[str] = REPRESENTATIONS,
    models: Sequence[str] = regressors.REGRESSORS,
) -> pd.DataFrame:
    """RMSE by protocol, fold, representation, regressor and score. Predicting the mean is a representation too."""
    tests, Y = task.tests(), task.Y.to_numpy()
    cells = list(product(PROTOCOLS, range(len(tests)), representations))
    fits = [(task.seen[p], task.learners(p)[fold], name, task.rank(r), tuple(gammas)) for p, fold, name in cells]
    vectors = dict(zip(cells, tasks.run(represent, fits, "representations"), strict=True))
    jobs = list(product(cells, models))
    predicted = tasks.run(regressors.predict, [(m, vectors[cell], Y, tests[cell[1]]) for cell, m in jobs], "regressors")
    guesses = {(*cell, model): guess for (cell, model), guess in zip(jobs, predicted, strict=True)}
    for protocol, fold, model in product(PROTOCOLS, range(len(tests)), models):
        guesses[protocol, fold, MEAN, model] = np.nanmean(Y[~tests[fold]], axis=0)
    errors = pd.DataFrame({key: rmse(task.Y[tests[key[1]]], guess) for key, guess in guesses.items()}).T
    errors = errors.rename_axis(["protocol", "fold", "representation", "regressor"]).reset_index()
    return errors.melt(list(errors.columns[:4]), var_name="score", value_name="RMSE")


def rmse(Y: pd.DataFrame, guess: np.ndarray) -> pd.Series:
    return ((Y - guess) ** 2).mean() ** 0.5


def relative(errors: pd.DataFrame) -> pd.DataFrame:
    """Adds "relative RMSE": the error as a percentage of that from predicting the mean, so that scores pool."""
    chance = errors[errors.representation == MEAN].groupby("score").RMSE.mean()
    return errors.assign(**{"relative RMSE": 100 * errors.RMSE / errors.score.map(chance)})


def pooled(errors: pd.DataFrame, column: str, reference: str, by: Sequence[str] = ("protocol",)) -> pd.DataFrame:
    """Relative RMSE averaged over all else within each fold, and each entry of `column` against `reference`."""
    folds = errors.groupby([*by, "fold", column], sort=False)["relative RMSE"].mean().reset_index()
    return paired(folds, "relative RMSE", column, reference, by)


def layout(errors: pd.DataFrame) -> pd.DataFrame:
    """Mean RMSE in the paper's layout, with the two protocols side by side."""
    return errors.pivot_table("RMSE", ["score", "representation"], ["protocol", "regressor"], sort=False).reindex(
        pd.MultiIndex.from_product([errors.score.unique(), errors.representation.unique()]).set_names(
            ["score", "representation"]
        )
    )


def figure1(task: Prediction, r: int = 60, gammas: Sequence[Any] = ()) -> pd.DataFrame:
    """`table1` of GALE for each combination of modalities, with PCA under ridge as a control.

    Past three modalities, the combinations are each alone, all but one, and all.
    """
    names = list(task.seen[PAPER].modalities)
    if len(names) < 2:
        raise NotApplicable("The cohort has one modality, so there are no combinations to compare.")
    tables = []
    for size in sorted({1, len(names) - 1, len(names)}):
        for chosen in combinations(names, size):
            part = replace(task, seen={protocol: cohort.only(chosen) for protocol, cohort in task.seen.items()})
            errors = pd.concat([table1(part, r, gammas, ["GALE"]), table1(part, r, gammas, ["PCA"], ["ridge"])])
            tables.append(errors.drop_duplicates().assign(modalities=" + ".join(chosen), r=part.rank(r)))
    return pd.concat(tables, ignore_index=True)
