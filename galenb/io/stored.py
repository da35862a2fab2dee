"""What a saved model holds, name by name, and how an earlier format's becomes this one's.

A file holds a *record* of each estimator: its kind, its parameters, and the values listed here under the names listed
here. Nothing else is written, and a record that lacks one of them is refused. The names are the format, and the
attributes are only where today's code keeps them: rename an attribute, and just its entry below changes.

To store something new, list it here, raise FORMAT, and add a migration that gives earlier records a value for it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from galenb.baseline import Baseline
from galenb.extremes import NO_LIMITS
from galenb.gale.estimator import GALE
from galenb.metric.diml import DIML
from galenb.metric.lmnn import LMNN
from galenb.metric.rca import RCA
from galenb.prepare import ICVAdjuster
from galenb.trajectory.forecaster import Forecaster
from galenb.trajectory.progression import Progression
from galenb.trajectory.stager import Stager
from galenb.trajectory.summary import Trajectory

FORMAT = 2


@dataclass
class Record:
    """One estimator, as a file holds it."""

    kind: str
    parameters: dict[str, Any]
    values: dict[str, Any]
    output: str | None = None  # what `set_output` chose


@dataclass(frozen=True)
class Layout:
    """What the record of one kind of estimator holds."""

    estimator: type
    parameters: tuple[str, ...]
    values: dict[str, str]  # stored name: attribute
    parts: dict[str, tuple[str, ...]] = field(default_factory=dict)  # for a value that is a list of dicts: their keys


# These are absent from some fits, and are then stored as None or left out of their dict.
OPTIONAL = {"feature names", "mu", "axes", "dynamics", "seen", "times", "curve", "trees"}

_COLUMNS = {"feature names": "feature_names_in_", "features": "n_features_in_"}
_CLASSES = {"classes": "classes_", "subjects": "n_subjects_"} | _COLUMNS
_METRIC = {"components": "components_", "metric": "metric_"} | _CLASSES
_PROGRESS = {"objective": "objective_", "history": "history_", "iterations": "n_iter_"}
_UNITS = {"sizes": "sizes_", "subjects": "n_subjects_"}
_LINE = ("screens", "moments", "bends", "coefficients")
_HISTORIES = {
    "trajectory": "trajectory_",
    "covariates": "categories_",
    "scores": "scores_",
    "stages": "stages_",
    "mean": "mean_",
    "scale": "scale_",
    "dynamics of scores": "dynamics_",
    "sizes": "sizes_",
}

LAYOUTS = {
    "Baseline": Layout(
        Baseline, (), {"limits": "limits_", "fill": "fill_", "mean": "mean_", "scale": "scale_"} | _COLUMNS | _UNITS
    ),
    "GALE": Layout(
        GALE,
        ("n_components", "gamma1", "gamma2", "gamma3", "similarity", "standardize", "solver", "tol", "max_iter"),
        {
            "components": "components_",
            "modality edges": "edges_",
            "limits": "limits_",
            "fill": "fill_",
            "mean": "mean_",
            "scale": "scale_",
            "kernel width": "width_",
            "gaps": "n_gaps_",
            "mu": "mu_",
        }
        | _COLUMNS
        | _PROGRESS
        | _UNITS,
    ),
    "DIML": Layout(
        DIML,
        ("n_neighbors", "neighbors", "prior", "solver", "max_iter", "tol"),
        {"prior": "prior_"} | _METRIC | _PROGRESS,
    ),
    "LMNN": Layout(LMNN, ("n_neighbors", "push", "max_iter", "tol"), _METRIC | _PROGRESS),
    "RCA": Layout(RCA, (), _METRIC),
    "ICVAdjuster": Layout(
        ICVAdjuster,
        (),
        {"volumes": "volumes_", "slopes": "slopes_", "mean ICV": "mean_icv_", "feature names": "feature_names_in_"}
        | _UNITS,
    ),
    "Trajectory": Layout(
        Trajectory,
        ("n_components",),
        {"modalities": "modalities_"} | _UNITS,
        {"modalities": ("name", "columns", "channels", "limits", "mean", "scale", "wide", "axes", "dynamics")},
    ),
    "Forecaster": Layout(
        Forecaster,
        ("score", "use_scores", "limits"),
        {"limits": "limits_", "usual horizon": "usual_horizon_", "regressions": "models_"} | _HISTORIES,
        {"regressions": (*_LINE, "seen", "times", "curve", "trees", "blend", "spread", "quantiles")},
    ),
    "Progression": Layout(
        Progression,
        ("to",),
        {
            "subjects": "n_subjects_",
            "events": "n_events_",
            "onset": "onset_",
            "death": "death_",
            "usual span": "usual_span_",
            "shares of stages": "stage_shares_",
            "moments": "moments_",
            "screens": "screens_",
        }
        | _HISTORIES,
    ),
    "Stager": Layout(
        Stager,
        ("stages", "random_state", "trust"),
        {
            "priors": "priors_",
            "learned": "learned_",
            "centre": "centre_",
            "scale": "scale_",
            "frequencies": "frequencies_",
            "coefficients": "coef_",
            "intercepts": "intercept_",
            "blend": "weights_",
        }
        | _CLASSES
        | _UNITS,
    ),
}

# Format 1 stored each attribute under its own name. These are those names, which must never change.
_NAMES_IN_FORMAT_1 = {
    "feature_names_in_": "feature names",
    "n_features_in_": "features",
    "n_iter_": "iterations",
    "edges_": "modality edges",
    "width_": "kernel width",
    "n_gaps_": "gaps",
    "mean_icv_": "mean ICV",
    "categories_": "covariates",
    "dynamics_": "dynamics of scores",
    "usual_horizon_": "usual horizon",
    "models_": "regressions",
    "coef_": "coefficients",
    "intercept_": "intercepts",
    "weights_": "blend",
}


def from_format_1(value: Any) -> Any:
    """A record of format 1, or a description of its training data, as format 2 has it.

    What format 1 did not know gets the value that changes no answer: no limits, no sizes, every stage learned, and a
    coefficient of 0 for each column that it did not have.
    """
    if isinstance(value, dict) and {"modalities", "categories", "sizes"} <= value.keys():
        return {"alleles": {}} | value
    if not isinstance(value, Record):
        return value
    output = value.values.pop("_sklearn_output_config", {}).get("transform")
    values = {_NAMES_IN_FORMAT_1.get(name, name.removesuffix("_")): part for name, part in value.values.items()}
    values = {"feature names": None, "mu": None, "subjects": None, "sizes": np.full((2, 1), np.nan)} | values
    parameters = value.parameters
    if value.kind == "GALE":
        values["limits"] = NO_LIMITS
    if value.kind == "DIML":
        parameters = parameters | {"prior": None}
    if value.kind == "Trajectory":
        values["modalities"] = [modality | {"limits": NO_LIMITS} for modality in values["modalities"]]
    if value.kind == "Forecaster":
        values["regressions"] = [_lines_alone(regression) for regression in values["regressions"]]
    if value.kind == "Stager":
        n_steps = 3 * len(values["centre"])
        values["coefficients"] = np.pad(values["coefficients"], [(0, n_steps), (0, 0), (0, 0)])
        values["learned"] = np.ones(len(values["classes"]), bool)
        parameters = parameters | {"trust": ()}
    return Record(value.kind, parameters, values, output)


def _lines_alone(regression: dict[str, Any]) -> dict[str, Any]:
    """Format 1 blended a straight line and a bent one. Its errors had one size, which four fewer columns set."""
    spread = np.pad(regression["spread"], (0, 4))
    return regression | {"bends": np.array([0.0, 1.0]), "spread": np.array([spread, spread])}


MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: from_format_1}  # each leads to the next format
