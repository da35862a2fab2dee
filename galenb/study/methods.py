"""A paragraph for a manuscript's methods, made from what a run really did."""

from collections.abc import Collection
from typing import Any

from galenb import versions
from galenb.cohort import Cohort
from galenb.study.models import N_FOLDS
from galenb.wording import listed

REFERENCES = {
    "Breiman, 2001": "Breiman L. Random forests. Machine Learning 45, 5-32, 2001.",
    "Geurts et al., 2006": (
        "Geurts P, Ernst D, Wehenkel L. Extremely randomized trees. Machine Learning 63, 3-42, 2006."
    ),
    "Graf et al., 1999": (
        "Graf E, Schmoor C, Sauerbrei W, Schumacher M. Assessment and comparison of prognostic classification schemes "
        "for survival data. Statistics in Medicine 18, 2529-2545, 1999."
    ),
    "Kalman, 1960": (
        "Kalman RE. A new approach to linear filtering and prediction problems. Journal of Basic Engineering 82, "
        "35-45, 1960."
    ),
    "Lu et al., 2020": (
        "Lu L, Elbeleidy S, Baker LZ, Wang H. Learning multi-modal biomarker representations via globally aligned "
        "longitudinal enrichments. Proceedings of the AAAI Conference on Artificial Intelligence, 2020."
    ),
    "Pedregosa et al., 2011": (
        "Pedregosa F et al. Scikit-learn: machine learning in Python. Journal of Machine Learning Research 12, "
        "2825-2830, 2011."
    ),
    "Rahimi and Recht, 2007": (
        "Rahimi A, Recht B. Random features for large-scale kernel machines. Advances in Neural Information "
        "Processing Systems 20, 2007."
    ),
}
LIBRARIES = ("Python", "numpy", "scipy", "pandas")


def paragraph(cohort: Cohort, models: dict[str, Any], done: Collection[str], risk_horizon: float | None) -> str:
    """What was analysed, with which models, and how they were checked.

    `done` names the steps that gave a result. One of "folds", "external" and "training" says whom the models were
    tested on. The others may be "forecasts", "stages", "risks", "sites" and "importance".
    """
    sentences = [_data(cohort), *_models(models, risk_horizon), *_checks(done)]
    return " ".join(sentences)


def software() -> str:
    """The sentence that names the versions."""
    installed = versions.libraries()
    others = listed([f"{name} {installed[name]}" for name in LIBRARIES])
    scikit_learn = f"scikit-learn {installed['scikit-learn']} (Pedregosa et al., 2011)"
    return f"We used galenb {installed['galenb']}, with {scikit_learn}, {others}."


def references(text: str) -> list[str]:
    """The full reference of each work that the text cites."""
    return [reference for citation, reference in REFERENCES.items() if citation in text]


def _data(cohort: Cohort) -> str:
    kind = "simulated subjects" if cohort.about.simulated else "subjects"
    sentence = f"We analysed {len(cohort)} {kind}, with {len(cohort.time)} visits"
    markers = [f"{len(columns)} of {name}" for name, columns in cohort.modalities.items()]
    sentence += f". The markers were {listed(markers)}." if markers else ", and no markers."
    if len(cohort.covariates.columns):
        sentence += f" The covariates were {listed(list(cohort.covariates))}."
    return sentence


def _models(models: dict[str, Any], risk_horizon: float | None) -> list[str]:
    sentences = []
    if n_volumes := len(models["adjuster"].volumes_):
        sentences.append(f"We adjusted {n_volumes} of the markers for intracranial volume by linear regression.")
    if "GALE" in models:
        length = models["GALE"].n_components
        sentences.append(f"Separately, GALE (Lu et al., 2020) summarised the markers in a vector of length {length}.")
    if models["forecasters"]:
        sentences.append(
            f"We forecast {listed(list(models['forecasters']))} with a Kalman filter (Kalman, 1960) on the score's "
            f"history, corrected from the subject's other measures by {_corrections(models['forecasters'])}. "
            "Expected change was the forecast less the model's estimate of the present level."
        )
    if "stager" in models:
        sentences.append(
            f"The stages {listed(list(models['stager'].stages))} were predicted without any score, by a calibrated "
            "blend of ridge regressions on linear and nonlinear terms, among them random Fourier features (Rahimi and "
            "Recht, 2007)."
        )
    if "progression" in models and risk_horizon:
        model = models["progression"]
        goal = "a later stage" if model.to is None else f"the stage {model.to} or a later one"
        death = "Death was a competing risk." if model.death_ is not None else "Death was treated as censoring."
        sentences.append(
            f"The {risk_horizon:g}-year risk of reaching {goal} came from a penalised Weibull hazard, with each onset "
            f"known only to lie between two visits. {death}"
        )
    return sentences


def _checks(done: Collection[str]) -> list[str]:
    wording = {
        "folds": f"We used {N_FOLDS}-fold cross-validation by subject, with all fitting inside the training folds.",
        "external": "The models had been fitted on another study, and were applied unchanged.",
        "training": "The models had been fitted on these same subjects, so we report no measure of their accuracy.",
        "forecasts": "Forecasts of each last score were compared with the previous score carried forward.",
        "stages": "Staging was judged by balanced accuracy, the AUC and calibration.",
        "risks": (
            "Risks from baseline were judged by the AUC, the Brier score and calibration, weighted for censoring "
            "(Graf et al., 1999)."
        ),
        "sites": "We also refitted the models with whole sites left out.",
        "importance": (
            "Importance was the rise in held-out squared error when a modality, or a group of correlated markers, was "
            "permuted between subjects (Breiman, 2001)."
        ),
    }
    sentences = [sentence for step, sentence in wording.items() if step in done]
    if {"forecasts", "stages", "risks"} & set(done):
        sentences.append(
            "The 95% intervals of accuracy resample the subjects, and leave out the variation from refitting."
        )
    return sentences


def _corrections(forecasters: dict) -> str:
    """What improved on the Kalman filter. Forecasters from a small cohort, or from an old file, have no trees."""
    with_trees = [name for name, forecaster in forecasters.items() if "trees" in forecaster.models_[0]]
    if not with_trees:
        return "ridge regression"
    average = "a weighted average of linear and additive ridge regressions and extra trees (Geurts et al., 2006)"
    if len(with_trees) == len(forecasters):
        return average
    return f"ridge regression or, for {listed(with_trees)}, by {average}"
