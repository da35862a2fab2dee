"""A cohort of scores alone: what can do without markers works, and the rest says that it cannot."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import galenb
from galenb.datasets.toy import miniature
from galenb.experiments import forecasting
from galenb.experiments.stage_benchmark import staging_benchmark
from galenb.io.conform import conform, describe
from galenb.metric.selection import select
from galenb.study import likeness


@pytest.fixture(scope="module")
def cohort():
    table, layout = galenb.load("simulated", n_subjects=60, n_snps=1).only([]).export()
    del layout["modalities"]
    return galenb.Cohort.from_frame(table, **layout)


def test_scores_alone_forecast_better_than_their_mean(cohort):
    table = galenb.compare(cohort, "MMSE", {"mine": Ridge()}, against=["mean", "mixed model", "Trajectory"])
    assert set(table.inputs) == {forecasting.WITH_SCORES}
    rmse = table.set_index("method").rmse
    assert rmse.drop("mean").max() < 0.7 * rmse["mean"]


def test_its_models_are_saved_and_applied(cohort, tmp_path):
    training, new = cohort[:45], cohort[45:]
    models = {"adjuster": galenb.ICVAdjuster().fit(training), "MMSE": galenb.Forecaster().fit(training)}
    galenb.save_model(models | {"training": describe(training)}, tmp_path / "models.npz")
    loaded = galenb.load_model(tmp_path / "models.npz")
    prepared = loaded["adjuster"].transform(conform(new, loaded["training"]))
    np.testing.assert_array_equal(loaded["MMSE"].predict_interval(prepared), models["MMSE"].predict_interval(new))


@pytest.mark.parametrize(
    "needs_markers",
    [
        galenb.GALE().fit,
        galenb.Baseline().fit,
        galenb.Trajectory().fit,
        galenb.include,
        miniature,
        select,
        likeness.changes,
        lambda cohort: galenb.compare_vectors(cohort, {"original": galenb.Baseline()}, {"ridge": Ridge()}),
        lambda cohort: forecasting.forecasts(cohort, "MMSE", inputs=[forecasting.MARKERS]),
        lambda cohort: staging_benchmark(replace(cohort, covariates=cohort.covariates[[]])),
    ],
)
def test_what_needs_markers_says_so(cohort, needs_markers):
    with pytest.raises(galenb.NotApplicable, match="needs markers"):
        needs_markers(cohort)


def test_a_cohort_needs_markers_or_scores(cohort):
    with pytest.raises(ValueError, match="or name some `scores`"):
        galenb.Cohort.from_frame(cohort.to_frame(), subject="subject", time="time", time_unit="years")
