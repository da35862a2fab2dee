"""The panel's folds and figures, on values that can be worked out on paper."""

import numpy as np
import pandas as pd
import pytest

import galenb
from benchmarks.panel import figures, folds
from benchmarks.panel.cohorts import TO_FORECAST, TO_STAGE


def test_a_longer_horizon_hides_more_visits_of_the_same_target_and_none_from_training():
    cohort = folds.with_targets(galenb.load("simulated", n_subjects=30, n_snps=2), "MMSE")
    test = folds.tests(cohort)[0]
    settings = folds.settings(cohort, "MMSE", test)
    near, far = (settings["markers and past scores", horizon] for horizon in folds.LAGS)
    np.testing.assert_array_equal(far.history.n_visits, np.maximum(near.history.n_visits - 2, 1))
    np.testing.assert_allclose(*(fold.history.time[fold.history.last] + fold.horizon for fold in (near, far)))
    np.testing.assert_array_equal(near.y, far.y)
    np.testing.assert_array_equal(far.training.n_visits, cohort[~test].n_visits)
    assert not set(far.training.subjects) & set(far.history.subjects)
    assert settings["markers", "three visits ahead"].history.scores.isna().all(axis=None)


def test_the_interval_score_charges_twenty_times_a_miss():
    observed, lower, upper = pd.Series([5, 1, 9]), pd.Series([4, 4, 4]), pd.Series([7, 7, 7])
    np.testing.assert_allclose(figures.interval_score(observed, lower, upper), [3, 63, 43])


def test_a_controls_width_comes_from_the_other_folds_of_its_repeat():
    rows = pd.DataFrame({"fold": [0, 0, 1, 1, 5, 6], "observed": [-1, 1, -10, 10, 99, 99], "forecast": 0.0})
    rows = figures.with_one_width(rows.assign(lowest=-5, highest=np.inf))
    np.testing.assert_allclose(rows[["lower", "upper"]][:4], [[-5, 9], [-5, 9], [-0.9, 0.9], [-0.9, 0.9]])


def test_gains_count_each_group_of_people_once_and_report_the_cohorts_set_aside_apart():
    """Our error is 1 everywhere. Control A's is 2 on OASIS and 0.5 on the lungs; control B's is always 1.25."""
    errors = {
        name: 2 if entry.people == "OASIS" else 0.5 if "lung" in name else 1 for name, entry in TO_FORECAST.items()
    }
    rows = [
        {"cohort": name, "method": method, "fold": fold, "observed": sign * error}
        for name in TO_FORECAST
        for method, error in {"Forecaster": 1, "A": errors[name], "B": 1.25}.items()
        for fold in range(3)
        for sign in (-1, 1)
    ]
    table = pd.DataFrame(rows).assign(inputs="markers", horizon="one", forecast=0.0, lowest=-9, highest=9, lower=np.nan)
    design, aside, everyone = figures.forecast_summary(figures.measured(table))
    assert design["RMSE: closest control"].startswith(f"+{100 * (1 - 2 ** (-1 / 6)):.1f} ")
    assert aside["RMSE: closest control"].startswith(f"{100 * (1 - 2 ** (1 / 3)):.1f} ")
    assert everyone["RMSE: closest control"].endswith(", A")
    assert float(everyone["RMSE: closest control"].split()[0]) == pytest.approx(0)
    assert everyone["each cohort's best"].startswith(f"{100 * (1 - 1.6 ** (1 / 9)):.1f} ")
    assert (design["worst cohort"], aside["worst cohort"]) == ("+0.0", "-100.0")


def test_the_stagers_gain_is_over_the_control_that_comes_closest():
    accuracy = {"Stager": 0.7, "near": 0.68, "far": 0.5}
    rows = [
        {"cohort": name, "method": method, "balanced accuracy": accuracy[method]}
        for name in TO_STAGE
        for method in accuracy
    ]
    table = pd.DataFrame(rows).assign(Brier=lambda table: np.where(table.method == "far", 0.4, 0.5))
    for row in figures.stage_summary(table):
        assert row["accuracy: closest control"] == "+2.0 (+2.0 to +2.0), near"
        assert row["Brier: closest control"] == "-25.0 (-25.0 to -25.0), far"
