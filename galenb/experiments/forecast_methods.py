"""The methods that the Forecaster is compared with, and how a user's own is run. All learn from the training fold."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline
from sklearn.utils.extmath import randomized_svd

from galenb import history as hist
from galenb.cohort import Cohort
from galenb.gale.estimator import GALE
from galenb.trajectory import inputs
from galenb.trajectory.forecaster import Forecaster
from galenb.trajectory.summary import Trajectory

PAST = "past scores"  # the modality that holds a history's scores and stage, for methods that read only features
PENALTIES = np.logspace(-2, 5, 15)
MARKER_WEIGHTS = (1, 0.3, 0.1, 0.01)  # beside past scores and covariates, which hundreds of markers would drown
GRIDS = {  # GALE's r, and its (γ1, γ2, γ3): by default, and in full
    False: ((4, 16), [(0.01, 0.01, 0.001), (1.0, 1.0, 1.0)]),
    True: ((2, 4, 8, 16, 32, 60), list(product((0.01, 1.0), (0.01, 1.0), (0.001, 1.0)))),
}


@dataclass(frozen=True, eq=False)
class Fold:
    """All that a method may see. The first len(y) subjects of `history` are for training, the rest for testing."""

    training: Cohort  # with their later visits
    history: Cohort
    horizon: np.ndarray
    y: np.ndarray
    score: str
    use_scores: bool
    full: bool = False

    def split(self, rows: Any) -> tuple[Any, Any]:
        return rows[: len(self.y)], rows[len(self.y) :]

    def scaled(self, X: np.ndarray) -> np.ndarray:
        """In the training subjects' standard units, with gaps at their mean."""
        mean, scale = hist.moments(self.split(X)[0])
        return np.nan_to_num((X - mean) / scale)

    @cached_property
    def cohort(self) -> Cohort:
        """The history with the horizon as a covariate and, where they are inputs, past scores as a modality."""
        cohort = replace(
            self.history, covariates=self.history.covariates.assign(horizon=self.horizon[self.history.owner])
        )
        if not self.use_scores:
            return cohort
        order = inputs.stages(cohort)
        names = [f"past {name}" for name in [*cohort.scores, *["stage"] * bool(order)]]
        past = pd.DataFrame(inputs.assessments(cohort, list(cohort.scores), order), columns=names)
        modalities = {**cohort.modalities, PAST: tuple(names)}
        return replace(cohort, features=pd.concat([cohort.features, past], axis=1), modalities=modalities)

    @cached_property
    def demographics(self) -> np.ndarray:
        return hist.covariates(self.history, hist.common_levels(self.training)).to_numpy()[self.history.last]

    @cached_property
    def context(self) -> np.ndarray:
        """What every learned method gets: the covariates, the years followed and the horizon."""
        return self.scaled(np.column_stack([self.demographics, self.history.time[self.history.last], self.horizon]))

    @cached_property
    def summaries(self) -> dict[str, np.ndarray]:
        """Each input's history as (subjects, inputs) arrays. An age is the years from a value to the target."""
        c = self.cohort
        values = c.features.to_numpy(float)
        age = np.where(np.isnan(values), np.nan, ((c.time[c.last] + self.horizon)[c.owner] - c.time)[:, None])

        def each(array: np.ndarray) -> Any:
            return pd.DataFrame(array).groupby(c.owner)

        found = {"baseline": each(values).first(), "last": each(values).last(), "last age": each(age).last()}
        for name, extreme in (("highest", each(values).max()), ("lowest", each(values).min())):
            found[name] = extreme
            found[f"{name} age"] = each(np.where(values == extreme.to_numpy()[c.owner], age, np.nan)).last()
        found["mean"], time = each(values).mean(), each(age).transform("mean") - age
        found["slope"] = each(time * values).sum() / each(time**2).sum()
        earlier = [each(hist.carry(array, c)).shift() for array in (values, age)]
        found["rate"] = each((values - earlier[0]) / (earlier[1] - age)).last()
        return {name: table.to_numpy(float) for name, table in found.items()}

    def blocks(self, *kinds: str) -> tuple[np.ndarray, np.ndarray]:
        """These summaries of the markers, and of the past scores. A static marker has only the first kind."""
        names, about = self.cohort.features.columns, self.cohort.about
        past = names.isin(self.cohort.modalities[PAST] if self.use_scores else ())
        static = names.isin([c for name in about.static for c in self.cohort.modalities.get(name, ())])
        markers = [self.summaries[kind][:, ~past & ~(static & (k > 0))] for k, kind in enumerate(kinds)]
        return self.scaled(np.hstack(markers)), self.scaled(np.hstack([self.summaries[k][:, past] for k in kinds]))

    def ridge(self, candidates: Iterable[tuple[np.ndarray, ...]]) -> np.ndarray:
        """Ridge on the best (markers, others...). Leave-one-out error picks it, the markers' weight and the penalty."""
        best = -np.inf, np.empty(0)
        for (markers, *others), weight in product(candidates, MARKER_WEIGHTS):
            train, test = self.split(np.hstack([weight * markers, *others, self.context]))
            model = RidgeCV(PENALTIES).fit(train, self.y)
            best = max(best, (model.best_score_, model.predict(test)), key=lambda pair: round(pair[0], 9))
        return best[1]

    def components(self, X: np.ndarray, most: int) -> np.ndarray:
        """The leading principal components of the training subjects."""
        return X @ randomized_svd(self.split(X)[0], most, random_state=0)[2].T

    def enriched(self, transformer: Any) -> np.ndarray:
        train, test = self.split(self.cohort)
        return np.vstack([transformer.fit_transform(train, self.y), transformer.transform(test)]).astype(float)

    @cached_property
    def ranks(self) -> list[int]:
        """The grid's values of r, held below the number of inputs and of training subjects."""
        most = max(1, min(self.cohort.features.shape[1], len(self.y)) - 1)
        return sorted({min(r, most) for r in GRIDS[self.full][0]} | ({(most + 1) // 2} if most <= 4 else set()))

    @cached_property
    def gale(self) -> list[np.ndarray]:
        """GALE's vectors at each point of its grid."""
        grid = product(self.ranks, GRIDS[self.full][1])
        return [self.enriched(GALE(n_components=r, gamma1=a, gamma2=b, gamma3=c)) for r, (a, b, c) in grid]


def carry_forward(fold: Fold) -> np.ndarray:
    history = fold.split(fold.history)[1]
    return np.nan_to_num(hist.carry(history.score(fold.score)[:, None], history)[history.last, 0], nan=fold.y.mean())


def pca(fold: Fold) -> np.ndarray:
    """GALE's own control: a projection of the baseline visit, on the same grid of r."""
    X = fold.components(np.hstack(fold.blocks("baseline")), fold.ranks[-1])
    return fold.ridge((X[:, :r],) for r in fold.ranks)


def trajectory(fold: Fold) -> np.ndarray:
    model = Trajectory()
    X = fold.scaled(fold.enriched(model))
    past = np.array([name.startswith("past ") for name in model.get_feature_names_out()]) & fold.use_scores
    return fold.ridge([(X[:, ~past], X[:, past])])


def trees(fold: Fold) -> np.ndarray:
    """Extra trees on L2C summaries. Out-of-bag error picks the size of a leaf, and whether markers help."""
    from sklearn.ensemble import ExtraTreesRegressor

    markers, past = fold.blocks("last", "last age", "rate", "highest", "highest age", "lowest", "lowest age")
    fits = []
    for blocks, leaf in product([[markers, past], [past]][: 1 + fold.use_scores], (2, 6)):
        train, test = fold.split(np.hstack([*blocks, fold.context]))
        forest = ExtraTreesRegressor(
            300 if fold.full else 50,
            min_samples_leaf=leaf,
            max_features=min(100, (train.shape[1] + 1) // 2),
            bootstrap=True,
            oob_score=True,
            random_state=0,
        ).fit(train, fold.y)
        fits.append((forest.oob_score_, forest.predict(test)))
    return max(fits, key=lambda pair: pair[0])[1]


def mixed_model(fold: Fold) -> np.ndarray:
    """A random intercept and slope, fitted to every training visit.

    The fixed effects are time, the covariates and principal components of the baseline markers. AIC picks how many
    components, and whether these effects change with time.
    """
    history, training, components = fold.history, fold.training, fold.components(fold.blocks("baseline")[0], 8)
    now = history.time[history.last] + fold.horizon
    at_baseline = hist.covariates(history, hist.common_levels(training)).to_numpy()[history.first]

    def candidates() -> Iterator[tuple[float, np.ndarray]]:
        for k, changing in product((0, 3, 8), (False, True)):
            level = np.column_stack([np.ones(len(history)), fold.scaled(np.hstack([at_baseline, components[:, :k]]))])
            effects = level, level if changing else level[:, :1]

            def design(owner: np.ndarray, time: np.ndarray, effects: tuple = effects) -> np.ndarray:
                return np.hstack([effects[0][owner], effects[1][owner] * time[:, None]])

            X = design(training.owner, training.time)
            if 3 * X.shape[1] < len(training) or not (k or changing):
                beta, G, deviance = fit_mixed(X, training.score(fold.score), training)
                residual = history.score(fold.score) - design(history.owner, history.time) @ beta
                sums = _by_subject(residual[:, None], history)
                own = np.linalg.solve(np.eye(2) + G @ sums[..., :2], G @ sums[..., 2:])[..., 0]
                yield deviance + 2 * len(beta), design(np.arange(len(now)), now) @ beta + own[:, 0] + own[:, 1] * now

    return fold.split(min(candidates(), key=lambda pair: pair[0])[1])[1]


def fit_mixed(X: np.ndarray, y: np.ndarray, cohort: Cohort) -> tuple[np.ndarray, np.ndarray, float]:
    """Maximum likelihood: the fixed effects, the random effects' covariance over the noise's, and the deviance."""
    both = np.column_stack([X, y])
    seen, sums = both[~np.isnan(y)], _by_subject(both, cohort)
    gram = seen.T @ seen

    def profile(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        L = np.array([[entries[0], 0], entries[1:]])
        root = np.linalg.cholesky(np.eye(2) + L.T @ sums[..., :2] @ L)
        shrunk = (np.linalg.inv(root) @ L.T @ sums[..., 2:]).reshape(-1, both.shape[1])
        A = gram - shrunk.T @ shrunk  # [X y]ᵀ V⁻¹ [X y], by Woodbury's identity
        beta = np.linalg.solve(A[:-1, :-1] + 1e-8 * np.eye(X.shape[1]), A[:-1, -1])
        misfit = max(A[-1, -1] - A[-1, :-1] @ beta, 1e-12)
        return beta, L @ L.T, len(seen) * np.log(misfit) + 2 * np.log(root[:, [0, 1], [0, 1]]).sum()

    return profile(minimize(lambda x: profile(x)[2], [1, 0, 0.2], method="L-BFGS-B", bounds=[(-100, 100)] * 3).x)


def _by_subject(columns: np.ndarray, cohort: Cohort) -> np.ndarray:
    """Each subject's Zᵀ[Z, columns] over their complete rows, where Z = [1, time]."""
    Z = np.column_stack([np.ones(len(columns)), cohort.time]) * ~np.isnan(columns).any(axis=1, keepdims=True)
    return np.add.reduceat(Z[:, :, None] * np.hstack([Z, np.nan_to_num(columns)])[:, None], cohort.first)


def last_step(method: Any) -> Any:
    """The estimator that makes a method's predictions."""
    return last_step(method[-1]) if isinstance(method, Pipeline) else method


def estimator(fold: Fold, given: Any) -> np.ndarray:
    """Run a forecaster, a transformer, or a regressor of Cohorts or of matrices. See `compare`."""
    model = clone(given, safe=False)
    if not hasattr(model, "predict"):
        return fold.ridge([(fold.scaled(fold.enriched(model)),)])
    if "horizon" in signature(last_step(model).predict).parameters:
        model.fit(fold.training)
        history, horizon = fold.split(fold.history)[1], fold.split(fold.horizon)[1]
        forecast = model.predict(history, horizon=horizon)
        if not hasattr(model, "predict_interval"):
            return forecast
        return np.column_stack([forecast, model.predict_interval(history, horizon=horizon, coverage=0.9)])
    try:
        train, test = fold.split(fold.cohort)
        if isinstance(model, Pipeline) and len(model) > 1:
            head, model = model[:-1], model[-1]
            train, test = head.fit_transform(train, fold.y), head.transform(test)
            if not isinstance(train, Cohort):
                train, test = fold.split(np.hstack([np.vstack([train, test]), fold.context]))
        model.fit(train, fold.y)
    except ValueError as error:
        if "Cohort is not a matrix" not in str(error):
            raise
        train, test = fold.split(np.hstack([*fold.blocks("last"), fold.context]))
        model = clone(given, safe=False)
        model.fit(train, fold.y)
    return model.predict(test)


NEED_SCORES = ("carry-forward", "GALE + baseline scores")
METHODS: dict[str, Callable[[Fold], np.ndarray]] = {
    "mean": lambda fold: np.full(len(fold.history) - len(fold.y), fold.y.mean()),
    "demographics": lambda fold: fold.ridge([(fold.context[:, :0],)]),
    "carry-forward": carry_forward,
    "baseline visit": lambda fold: fold.ridge([fold.blocks("baseline")]),
    "PCA": pca,
    "GALE": lambda fold: fold.ridge((X,) for X in fold.gale),
    "GALE + baseline scores": lambda fold: fold.ridge((X, fold.blocks("baseline")[1]) for X in fold.gale),
    "last visit": lambda fold: fold.ridge([fold.blocks("last")]),
    "mean and slope": lambda fold: fold.ridge([fold.blocks("mean", "slope")]),
    "mixed model": mixed_model,
    "L2C trees": trees,
    "Trajectory": trajectory,
    "Forecaster": lambda fold: estimator(fold, Forecaster(fold.score, fold.use_scores)),
}
