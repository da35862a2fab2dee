"""What all runners share: the two protocols' names, the folds, and the estimators that they are given."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from galenb.errors import NotApplicable

PAPER = "paper"
LEAK_FREE = "leak-free"
PROTOCOLS = (PAPER, LEAK_FREE)
INNER_FOLDS = 3  # in which a method tunes itself, inside its training rows; few, since each costs a fit for each option


def deal(order: np.ndarray, n_folds: int = INNER_FOLDS) -> np.ndarray:
    """(folds, n): whether each row is tested in each fold. The rows are dealt out in this `order`, like cards."""
    fold = np.argsort(order) % n_folds
    return fold == np.arange(n_folds)[:, None]


def held_out(n: int, n_folds: int, seed: int = 0, strata: np.ndarray | None = None) -> np.ndarray:
    """(folds, n): whether each of n subjects is tested in each fold. Every stratum is spread evenly over the folds."""
    if n < 2 * n_folds:
        raise NotApplicable(f"{n_folds} folds need at least {2 * n_folds} subjects, and there are {n}.")
    order = np.random.default_rng(seed).permutation(n)
    if strata is not None:
        stratum = pd.factorize(np.asarray(strata))[0]
        order = order[np.argsort(stratum[order], kind="stable")]
    return deal(order, n_folds)


def require_estimators(methods: Mapping[str, Any], taken: Collection[str] = ()) -> None:
    """`methods` must give each estimator a name, and none that is `taken`."""
    if not isinstance(methods, Mapping):
        raise ValueError(f'Give estimators by name, as in {{"mine": Ridge()}}, not as a {type(methods).__name__}.')
    for name, method in methods.items():
        if name in taken:
            raise ValueError(f"{name!r} is the name of a built-in method. Give yours another.")
        if isinstance(method, type) or not hasattr(method, "fit"):
            raise ValueError(f"Method {name!r} must be an estimator with a fit method, such as Ridge().")


def last_step(method: Any) -> Any:
    """The estimator that makes a method's predictions."""
    return last_step(method[-1]) if isinstance(method, Pipeline) else method


def picks_columns(method: Any) -> bool:
    """Whether a method holds a ColumnTransformer, which may ask for its columns by name."""
    parts = method.get_params().values() if hasattr(method, "get_params") else []
    return any(isinstance(part, ColumnTransformer) for part in parts)
