"""Write a saved model of the current format, with the cohort that it is tried on and the outputs that it gives.

    python tests/reference/write_models.py

Run this when the format's number changes. The files of earlier formats stay, and must still give their outputs.
"""

import json
from pathlib import Path

import pandas as pd

import galenb
from galenb.io.models import FORMAT

HERE = Path(__file__).parent
MODALITIES = {"VBM": ["Hippocampus_L", "Amygdala_L", "Cuneus_L"], "FS": ["Left-Hippocampus", "WholeBrain"]}


def cohort_of(table):
    keys = {"scores": ["MMSE"], "diagnosis": "diagnosis", "covariates": ["SEX"], "icv": "ICV"}
    return galenb.Cohort.from_frame(
        table, subject="subject", time="time", modalities=MODALITIES, volumes=MODALITIES["FS"], **keys
    )


def simulated_table(n, seed):
    cohort = galenb.load("simulated", n_subjects=n, n_snps=1, seed=seed)
    columns = ["subject", "time", "diagnosis", "MMSE", *MODALITIES["VBM"], *MODALITIES["FS"]]
    return cohort.to_frame()[columns].assign(SEX=cohort.covariates["SEX"], ICV=cohort.icv).round(3)


def baselines(cohort):
    return cohort.features.iloc[cohort.first][MODALITIES["VBM"]]


def fit(cohort):
    models = [galenb.ICVAdjuster(), galenb.GALE(2), galenb.Trajectory(2), galenb.Forecaster()]
    models = [model.fit(cohort) for model in models]
    X, y = baselines(cohort), cohort.diagnosis[cohort.first]
    models += [
        model.fit(X, y) for model in (galenb.Stager(["NC", "MCI", "AD"]), galenb.DIML(), galenb.RCA(), galenb.LMNN())
    ]
    return {type(model).__name__: model for model in models}


def outputs(models, cohort):
    results = {name: models[name].transform(baselines(cohort)) for name in ("DIML", "RCA", "LMNN")}
    results |= {name: models[name].transform(cohort) for name in ("GALE", "Trajectory")}
    results["ICVAdjuster"] = models["ICVAdjuster"].transform(cohort).features.to_numpy()
    results["Forecaster"] = models["Forecaster"].predict_interval(cohort, 2.0)
    results["Stager"] = models["Stager"].predict_proba(baselines(cohort))
    return {name: result.tolist() for name, result in results.items()}


if __name__ == "__main__":
    models, table = fit(cohort_of(simulated_table(40, 0))), simulated_table(6, 1).to_dict("list")
    galenb.save_model(models, HERE / f"models_format{FORMAT}.npz")
    expected = {"simulated visits": table, "outputs": outputs(models, cohort_of(pd.DataFrame(table)))}
    (HERE / f"models_format{FORMAT}.json").write_text(json.dumps(expected) + "\n")
