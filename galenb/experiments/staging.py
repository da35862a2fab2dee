"""The DIML paper's experiments: Table I, Tables II and III, and Figure 1, each under both protocols.

Both protocols share subjects, labels and folds. The paper's ranks and scales the features on everyone, and uses the
follow-up whichever visit the label is from. The leak-free one learns in the fold and uses nothing after the label.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.errors import NotApplicable
from galenb.experiments import stage_methods as methods
from galenb.experiments.protocols import LEAK_FREE, PAPER, PROTOCOLS, paired
from galenb.experiments.tasks import run
from galenb.metric.diml import NEIGHBOURS
from galenb.metric.features import covariate_features, diml_features

LABELS = ("baseline", "follow-up")
SETS = {"top 2": 2, "top 4": 4, "all": None}
PAPER_METHODS = ("kNN", "RCA", "LMNN", "DIML")
KEYS = ["task", "protocol", "features"]


@dataclass(frozen=True)
class Selection:
    """The subjects of the DIML experiments. `y` is each one's position in `stages`."""

    features: pd.DataFrame
    in_time: np.ndarray  # which features are known at the label's visit
    covariates: pd.DataFrame
    y: np.ndarray
    severity: np.ndarray
    stages: tuple[str, ...]
    caption: str

    @property
    def pairs(self) -> dict[str, tuple[int, ...]]:
        """The two-class tasks: each later stage, the worst first, against the healthiest."""
        return {f"{self.stages[s]} vs {self.stages[0]}": (0, s) for s in range(len(self.stages) - 1, 0, -1)}

    def task(self, stages: tuple[int, ...], protocol: str) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
        """Who is in these stages, the features that the protocol allows, and their labels from 0."""
        rows = np.isin(self.y, stages)
        X = self.features.loc[rows, self.in_time | (protocol == PAPER)]
        return rows, X, np.searchsorted(stages, self.y[rows])


def select(cohort: Cohort, label: str = "baseline") -> Selection:
    """The subjects with `diml_features` and a diagnosis at the `label` visit, "baseline" or "follow-up"."""
    if label not in LABELS:
        raise ValueError(f"label must be one of {LABELS}, not {label!r}.")
    ranks, found = methods.stage_ranks(cohort), diml_features(cohort)
    if label == "follow-up" and found.change.empty:
        raise NotApplicable("No subject has a follow-up scan.")
    visits = found.follow_up if label == "follow-up" else cohort.first[found.baseline.index]
    common = methods.common_stages(ranks[visits])
    kept = np.isin(ranks[visits], common)
    visits, features = visits[kept], found.baseline.join(found.change)[kept].dropna(axis=1, how="all")
    if not features.columns.isin(found.baseline.columns).any():
        raise NotApplicable("No feature was measured at baseline.")
    y, stages = np.searchsorted(common, ranks[visits]), tuple(str(cohort.about.stages[s]) for s in common)
    sizes = ", ".join(f"{n} {stage}" for n, stage in zip(np.bincount(y), stages, strict=True))
    caption = f"{len(y)} subjects ({sizes}), labelled at {label}. {found.note}"
    if not kept.all():
        caption += f" Left out: {np.sum(~kept)} with no diagnosis then, or in a stage of fewer than {methods.FEWEST}."
    if features.shape[1] > methods.MOST:
        caption += f' "All" means the {methods.MOST} that rank highest.'
    in_time = features.columns.isin(found.baseline.columns) | (label == "follow-up")
    covariates = covariate_features(cohort.until(cohort.last_where(np.isin(np.arange(len(ranks)), visits))))
    return Selection(features, in_time, covariates, y, methods.severity_of(cohort)[visits], stages, caption)


def ranking(data: Selection, seed: int = 0) -> pd.DataFrame:
    """Table I: each feature's Pearson r with the label, and its rank by |r|.

    Under the leak-free protocol both are means over the training folds, and "best" and "worst" give the rank's range.
    """
    tables = []
    for name, stages in data.pairs.items():
        for protocol in PROTOCOLS:
            _, X, y = data.task(stages, protocol)
            folds = ~methods.held_out_masks(y, seed) if protocol == LEAK_FREE else np.ones((1, len(y)), bool)
            r = np.array([methods.correlations(methods.standardised(X.to_numpy(), f)[f], y[f]) for f in folds])
            rank = pd.DataFrame(abs(r).round(12)).rank(axis=1, ascending=False, method="first")
            columns = {"r": r.mean(axis=0), "rank": rank.mean(), "best": rank.min(), "worst": rank.max()}
            tables.append(pd.DataFrame({"task": name, "protocol": protocol, "feature": X.columns} | columns))
    return pd.concat(tables, ignore_index=True)


def resampled_strength(data: Selection, stages: tuple[int, ...], n: int = 1000, seed: int = 0) -> pd.DataFrame:
    """(n, features): |r| with the label in bootstrap samples of the subjects."""
    _, X, y = data.task(stages, PAPER)
    Z, rng = methods.standardised(X.to_numpy(), np.ones(len(y), bool)), np.random.default_rng(seed)
    samples = (rng.integers(len(y), size=len(y)) for _ in range(n))
    return pd.DataFrame([abs(methods.correlations(Z[s], y[s])) for s in samples], columns=X.columns)


def binary(data: Selection, seed: int = 0) -> pd.DataFrame:
    """Tables II and III, as `confusions`."""
    return confusions(data, data.pairs, tuple(SETS), seed)


def all_stages(data: Selection, features: str = "top 2", seed: int = 0) -> pd.DataFrame:
    """Figure 1, as `confusions`."""
    if features not in SETS:
        raise ValueError(f"features must be one of {tuple(SETS)}, not {features!r}.")
    return confusions(data, {"all stages": tuple(range(len(data.stages)))}, (features,), seed)


def confusions(data: Selection, tasks: dict[str, tuple[int, ...]], sets: tuple[str, ...], seed: int) -> pd.DataFrame:
    """For each task, protocol, fold, feature set and method, how many of each "true" stage were "called" each stage.

    "count" is by the method's own rule, and "corrected" is after the correction for class sizes that the Stager has.
    """
    keys, jobs = [], []
    for name, stages in tasks.items():
        for protocol in PROTOCOLS:
            rows, X, y = data.task(stages, protocol)
            for fold, test in enumerate(methods.held_out_masks(y, seed)):
                keys.append({"task": name, "protocol": protocol, "fold": fold})
                arrays = X.to_numpy(), data.covariates.to_numpy(float)[rows], y, data.severity[rows]
                jobs.append((*arrays, test, protocol, sets))
    tables = []
    for key, table in zip(keys, run(_fold, jobs, "staging"), strict=True):
        names = np.array(data.stages)[list(tasks[str(key["task"])])]
        tables.append(table.assign(**key, true=names[table["true"]], called=names[table["called"]]))
    return pd.concat(tables, ignore_index=True)


def fold_probabilities(
    X: np.ndarray, C: np.ndarray, y: np.ndarray, severity: np.ndarray, test: np.ndarray, protocol: str, sets: tuple
) -> dict[tuple[str, str], np.ndarray]:
    """The probabilities of the rows `test`, by feature set and method. C holds the covariates."""
    train = ~test
    seen = train | (protocol == PAPER)
    Z = methods.standardised(X, seen)
    order = methods.best_first(Z[seen], y[seen])[: methods.MOST]
    runs: dict[tuple[str, str], tuple[str, np.ndarray]] = {}
    for name in sets:
        runs |= {(name, method): (method, Z[:, order[: SETS[name]]]) for method in (*PAPER_METHODS, "Stager")}
        runs[name, "PCA"] = "kNN", methods.principal_components(Z, seen, SETS[name])
    if C.size:
        C = methods.standardised(C, seen)
        runs[name, "Stager + covariates"] = "Stager", np.hstack([runs[name, "Stager"][1], C])
        runs[name, "demographics"] = "Stager", C
    runs[name, "chance"] = "chance", Z
    return {
        key: methods.probabilities(method, A[train], y[train], severity[train], A[test])
        for key, (method, A) in runs.items()
    }


def _fold(
    X: np.ndarray, C: np.ndarray, y: np.ndarray, severity: np.ndarray, test: np.ndarray, protocol: str, sets: tuple
) -> pd.DataFrame:
    rows, one_hot = [], np.eye(y.max() + 1)
    for (features, method), p in fold_probabilities(X, C, y, severity, test, protocol, sets).items():
        fair = one_hot[methods.corrected(p, y[~test])]
        own = one_hot[p.argmax(axis=1)] if method in (*PAPER_METHODS, "PCA") else fair
        if method == "chance":
            own = fair = np.full(p.shape, 1 / len(one_hot))  # a uniform guess, in expectation
        counts = one_hot[y[test]].T @ np.array([own, fair])
        rows += [(features, method, i, j, *counts[:, i, j]) for i, j in np.ndindex(one_hot.shape)]
    return pd.DataFrame(rows, columns=["features", "method", "true", "called", "count", "corrected"])


def neighbour_choices(data: Selection, seed: int = 0) -> pd.DataFrame:
    """Leak-free balanced accuracy over all stages for each reading of Eq. 1's neighbours, paired against kNN."""
    _, X, y = data.task(tuple(range(len(data.stages))), LEAK_FREE)
    folds = run(_choices, [(X.to_numpy(), y, data.severity, test) for test in methods.held_out_masks(y, seed)])
    table = pd.DataFrame(folds).rename_axis(index="fold", columns="method").stack().rename("accuracy").reset_index()
    return paired(table.assign(task=""), "accuracy", "method", "kNN", ["task"]).drop(columns="task")


def _choices(X: np.ndarray, y: np.ndarray, severity: np.ndarray, test: np.ndarray) -> dict[str, float]:
    train = ~test
    Z = methods.standardised(X, train)
    Z = Z[:, methods.best_first(Z[train], y[train])[: methods.MOST]]
    runs: dict[str, tuple[str, np.ndarray, dict]] = {"kNN": ("kNN", Z, {})}
    for neighbors, k in product(NEIGHBOURS, (5, 15)):
        runs[f"DIML, {k} of {neighbors} class"] = "DIML", Z, {"neighbors": neighbors, "n_neighbors": k}
    runs["severity score as the only feature"] = "shrinkage LDA", methods.standardised(severity[:, None], train), {}
    scores = {}
    for name, (method, A, settings) in runs.items():
        p = methods.probabilities(method, A[train], y[train], severity[train], A[test], **settings)
        scores[name] = 100 * methods.balanced_accuracy(methods.corrected(p, y[train]), y[test])
    return scores


def ratios(counts: pd.DataFrame, rule: str = "count") -> pd.DataFrame:
    """`confusions` with a "share": the percentage of each true stage, in each fold, that was called each stage."""
    totals = counts.groupby([*KEYS, "method", "fold", "true"])[rule].transform("sum")
    return counts.assign(share=100 * counts[rule] / totals)


def accuracies(counts: pd.DataFrame, rule: str = "count") -> pd.DataFrame:
    """The balanced accuracy of each fold, in percent."""
    right = ratios(counts, rule).query("true == called")
    return right.groupby([*KEYS, "method", "fold"], sort=False)["share"].mean().rename("accuracy").reset_index()


def gaps(counts: pd.DataFrame, reference: str = "DIML", rule: str = "count") -> pd.DataFrame:
    """Each method's balanced accuracy, and its paired difference from `reference` with a 95% interval."""
    return paired(accuracies(counts, rule), "accuracy", "method", reference, KEYS)


def measures(counts: pd.DataFrame) -> pd.DataFrame:
    """One two-class task in the paper's layout, in percent. The later stage is the positive class.

    SEN and SPE are means over folds. PPV and NPV pool the folds, since one fold may have no positive call.
    """
    healthy, ill = counts["true"].unique()
    by = ["protocol", "features", "method"]
    recall = ratios(counts).query("true == called").pivot_table("share", by, "true", sort=False)
    right, called = (
        part.pivot_table("count", by, "called", "sum", sort=False) for part in (counts.query("true == called"), counts)
    )
    precision = 100 * right / called
    columns = {"SEN": recall[ill], "SPE": recall[healthy], "PPV": precision[ill], "NPV": precision[healthy]}
    return pd.DataFrame({"balanced accuracy": recall.mean(axis=1)} | columns)
