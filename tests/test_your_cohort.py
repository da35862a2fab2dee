"""What notebook 12 tells a researcher of their own cohort, against values worked out another way."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import galenb
from galenb.errors import NotApplicable
from galenb.report.folders import Folders
from galenb.report.pictures import draw_forecast
from galenb.study import methods, results, sites, validation
from galenb.study.models import MODELS, Fit, fit_models, fit_predictors, fit_without
from galenb.study.table_one import table_one


def cohort_of(table, **keys):
    return galenb.Cohort.from_frame(table, subject="id", time="years", modalities={"M": ["hip"]}, **keys)


def test_the_first_table_worked_by_hand():
    table = pd.DataFrame({"id": range(12), "years": 0, "dx": ["NC"] * 6 + ["AD"] * 6, "hip": np.arange(12.0)})
    table["sex"] = ["F", "F", "F", "M", "M", None, "F", "F", "M", "M", "M", "rare word"]
    table["age"] = [70, 72, 74, 76, 78, np.nan, 80, 81, np.nan, np.nan, np.nan, np.nan]
    found = table_one(cohort_of(table, diagnosis="dx", covariates=["sex", "age"]))
    assert found.loc["subjects"].tolist() == ["6", "6", "12", 0]
    assert found.loc["hip"].tolist() == ["2.5 (1.9)", "8.5 (1.9)", "5.5 (3.6)", 0]
    assert found.loc["sex: F"].tolist() == ["3 (60%)", "2 (33%)", "5 (45%)", 1]
    assert found.loc["age"].tolist() == [
        "",
        "",
        "75.9 (4.1)",
        5,
    ]  # with the overall mean, NC's would give two ages away
    assert "sex: any other" in found.index and "rare word" not in str(found.index)


def test_expected_change_does_not_follow_the_last_scores_luck():
    rng = np.random.default_rng(0)
    owner, years, luck = np.repeat(np.arange(400), 4), np.tile(np.arange(4), 400), rng.normal(0, 2, 1600)
    score = rng.normal(50, 3, 400)[owner] - years + luck
    table = pd.DataFrame({"id": owner, "years": years, "hip": rng.normal(size=1600), "S": score})
    cohort = cohort_of(table, scores=["S"])
    future = results.predictions(fit_predictors(cohort[:200], ["S"]), cohort[200:], 2.0)["forecasts"]
    future, last_luck = future[future.target == "future"], luck[803::4]
    assert future.change.mean() == pytest.approx(-2, abs=0.2)
    assert abs(np.polyfit(last_luck, future.change, 1)[0]) < 0.1
    assert np.polyfit(last_luck, future.predicted - future["last score"], 1)[0] < -0.5
    assert ((future["change low"] < future.change) & (future.change < future["change high"])).all()


def test_forecast_errors_worked_by_hand():
    forecasts = pd.DataFrame({"score": "S", "observed": 1.0, "predicted": [1.0, 1, 1, 1, 6], "last score": 3.0})
    errors = validation.forecast_errors({"forecasts": forecasts.assign(low=[0, 0, 0, 1, 2], high=9)}).loc["S"]
    expected = {"subjects": 5, "RMSE": np.sqrt(5), "gain": 2 - np.sqrt(5), "bias": 1, "coverage": 0.8}
    assert errors[list(expected)].to_dict() == pytest.approx(expected)
    assert errors["low"] == 0 and errors["gain high"] == 2


def staged(n, rng):
    """Subjects whose probability of being ill is right."""
    chance = rng.beta(1, 2, n)
    ill = rng.random(n) < chance
    table = pd.DataFrame(
        {"observed": np.where(ill, "ill", "well"), "predicted": np.where(chance > 0.33, "ill", "well")}
    )
    return table.assign(**{"probability of well": 1 - chance, "probability of ill": chance})


def test_stage_measures_are_scikit_learns_and_their_intervals_have_the_width_of_chance():
    def measures(table):
        ill = table.observed == "ill"
        return balanced_accuracy_score(table.observed, table.predicted), roc_auc_score(ill, table["probability of ill"])

    rng = np.random.default_rng(0)
    table = staged(300, rng)
    found = validation.stage_measures({"stages": table})
    assert found.value.tolist() == pytest.approx(measures(table))
    spread = np.std([measures(staged(300, rng)) for _ in range(150)], axis=0)
    assert (found.high - found.low).tolist() == pytest.approx(2 * 1.96 * spread, rel=0.2)


def test_calibration_tells_right_probabilities_from_halved_ones():
    table = staged(2000, np.random.default_rng(0))
    for factor, holds in ((1, True), (0.5, False)):
        wrong = table.assign(**{"probability of ill": factor * table["probability of ill"]})
        groups = validation.stage_calibration({"stages": wrong}).query("stage == 'ill'")
        assert (groups.predicted.between(groups.low, groups.high).mean() >= 0.8) == holds


def test_stages_are_counted_with_the_unknown_and_a_rare_one_gets_no_accuracy():
    stages = pd.DataFrame({"observed": [*"bbbbba", None], "predicted": list("bbbbaab")})
    tables = {"stages": stages.assign(**{"probability of b": 0.5, "probability of a": 0.5})}
    assert validation.stage_counts(tables).to_numpy().tolist() == [[4, 1], [0, 1], [1, 0]]
    with pytest.raises(NotApplicable, match="two of the models' stages"):
        validation.stage_measures(tables)


@pytest.mark.parametrize("n_sites", [2, 4, 15])
def test_no_site_is_on_both_sides_of_a_fit(clinic, n_sites):
    table = clinic(60)
    cohort = cohort_of(table.assign(centre=pd.factorize(table.id)[0] % n_sites), site="centre")
    tests = sites.site_folds(cohort)
    assert len(tests) == min(n_sites, sites.MOST_FITS) and (tests.sum(axis=0) == 1).all()
    assert not any(set(cohort.sites[test]) & set(cohort.sites[~test]) for test in tests)


def test_a_site_whose_patients_fall_faster_shows_its_bias_when_left_out(clinic):
    table = clinic(90)
    table["centre"] = np.array(["Oslo", "Rome", "Bern"])[pd.factorize(table.id)[0] % 3]
    table["Memory"] -= 5 * table.years * (table.centre == "Oslo")
    cohort = cohort_of(table, site="centre", scores=["Memory"])
    ways = {"left out": results.out_of_fold(fit_without(sites.site_folds(cohort), cohort, ["Memory"]), cohort, 1.0)}
    bias = sites.by_site(cohort, ways, "Memory")["bias of Memory", "left out"]
    assert bias["Oslo"] > 3 > bias.drop("Oslo").abs().max()
    pooled = sites.overall(cohort, ways, None, None).value["RMSE of Memory", "left out"]
    assert pooled == pytest.approx(np.sqrt(np.mean(sites.by_site(cohort, ways, "Memory").iloc[:, 0] ** 2)))


def test_the_paragraph_says_only_what_was_done(clinic):
    table = clinic(40).assign(Memory=1.0, icv=lambda rows: 1.5e6 + 40 * rows.hip)
    plain = cohort_of(table, scores=["MMSE", "Memory"])
    models = fit_models(plain, ["MMSE", "Memory"])
    text = methods.paragraph(plain, models, ["folds", "forecasts"], None)
    assert "We forecast MMSE with" in text and "40 subjects, with 120 visits" in text
    assert not any(word in text for word in ("Memory", "intracranial", "stage", "risk", "sites", "permuted"))
    assert [reference[:6] for reference in methods.references(text)] == ["Geurts", "Kalman", "Lu L, "]
    assert "trees" not in methods.paragraph(plain[:12], fit_models(plain[:12], ["MMSE"]), ["forecasts"], None)

    adjusted = cohort_of(table, icv="icv", volumes=["hip"])
    assert "adjusted 1 of the markers" in methods.paragraph(adjusted, fit_models(adjusted, []), ["training"], None)
    without = Fit(models | {"forecasters": {}}, np.ones(40, bool))
    assert results.lacking_in_folds(models, [Fit(models, without.test), without]) == ["a forecast of MMSE"]


def test_a_subjects_picture_is_private_and_follows_their_forecast(tmp_path):
    cohort = galenb.load("oasis2")
    models = fit_models(cohort, ["MMSE"])
    galenb.save_model(models, Folders.of("oasis2").subjects / MODELS)
    picture = draw_forecast("oasis2", "OAS2_0002", years=4)
    assert picture.is_relative_to(tmp_path / "private") and picture.read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "results").exists()
    for wrong, cause in (
        ({"subject": "nobody"}, "no subject"),
        ({"score": "S"}, "no forecast"),
        ({"years": 0}, "years"),
    ):
        with pytest.raises(ValueError, match=cause):
            draw_forecast("oasis2", **{"subject": "OAS2_0002"} | wrong)

    forecaster, history = models["forecasters"]["MMSE"], cohort[[1]]
    line = results.course(forecaster, history, 4).dropna(subset="forecast").iloc[-1]
    assert [line.years, line.forecast] == pytest.approx([history.time[-1] + 4, forecaster.predict(history, 4).item()])
