"""Comparing a new cohort with the training one, and recognising the training study."""

import re
import tomllib
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import galenb
from galenb.errors import ShiftWarning
from galenb.io import shift
from galenb.io.conform import conform, describe
from galenb.io.shift import site_shifts
from galenb.study.applying import open_models
from galenb.study.models import MODELS

pytestmark = pytest.mark.filterwarnings("error::galenb.errors.ShiftWarning")


@pytest.fixture(scope="module")
def simulated():
    return galenb.load("simulated", n_subjects=200, n_snps=300)


def lowered(cohort, names, deviations=1.0):
    features = cohort.features.copy()
    features[list(names)] -= deviations * features[list(names)].std()
    return replace(cohort, features=features)


def trusting(cohort, names):
    return replace(cohort, about=replace(cohort.about, trust=tuple(names)))


def cohort_of(table, **keys):
    keys = {"modalities": {"M": ["hip", "tau"]}, "scores": ["Memory"], "covariates": ["age"]} | keys
    return galenb.Cohort.from_frame(table, subject="id", time="years", **keys)


def saved(folder, cohort):
    galenb.save_model({"training": describe(cohort)}, folder / MODELS)
    return str(folder)


def compared(new, old):
    (found,) = shift.compare(pd.DataFrame(new), shift.summarise(pd.DataFrame(old)), {"M": range(new.shape[1])})
    return found


def test_a_gap_is_cohens_d():
    rng = np.random.default_rng(0)
    new, old = rng.normal(1, 2, (12, 1)), rng.normal(size=(30, 1))
    d = stats.ttest_ind(new, old).statistic * np.sqrt(1 / 12 + 1 / 30)
    np.testing.assert_allclose(compared(new, old).gaps, d)


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.95])
def test_false_alarms_keep_to_their_level_among_correlated_markers_with_gaps(correlation, monkeypatch):
    monkeypatch.setattr(shift, "FALSE_ALARMS", 0.1)  # so that few draws can show it
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(100):
        values = np.sqrt(correlation) * rng.normal(size=(80, 1)) + np.sqrt(1 - correlation) * rng.normal(size=(80, 40))
        values[rng.random(values.shape) < 0.2] = np.nan
        alarms += compared(values[:20], values[20:]).shifted
    assert alarms <= 10


def test_a_huge_cohort_is_not_stopped_by_a_trivial_difference():
    new, old = np.random.default_rng(0).normal(size=(2, 5000, 4))
    assert stats.ttest_ind(new + 0.15, old).pvalue.max() < 1e-6
    assert not compared(new + 0.15, old).shifted
    assert compared(new + 0.4, old).shifted
    assert compared(new + 0.4, old).distance == pytest.approx(0.4, abs=0.05)


def test_one_extreme_subject_is_no_shift():
    new, old = np.random.default_rng(0).normal(size=(2, 300, 3))
    new[0] = 70
    assert not compared(new[:20], old).shifted


def test_lower_volumes_are_found_among_many_snps_unless_trusted(simulated):
    training, new, volumes = describe(simulated[:140]), simulated[140:], simulated.modalities["FS"]
    for n_subjects in (1, 5, 20, 60):
        conform(new[:n_subjects], training)
    with pytest.warns(ShiftWarning, match=r": FS by (0\.[89]|1\.[01])\d deviations"):
        conform(lowered(new, volumes), training)
    with pytest.warns(ShiftWarning):
        conform(trusting(lowered(new, volumes), volumes[:3]), training)
    conform(trusting(lowered(new, volumes), volumes), training)
    with pytest.warns(ShiftWarning, match=r"most of all Cuneus_L \(-1"):
        conform(lowered(new, ["Cuneus_L"], 1.5), training)


def test_nothing_is_kept_of_a_marker_that_four_subjects_have(clinic):
    table = clinic(30)
    table.loc[12:, "tau"] = np.nan
    assert list(describe(cohort_of(table))["markers"]) == ["hip"]


@pytest.mark.parametrize(("n_markers", "n_shifted", "advised"), [(30, 1, ["m0"]), (30, 30, ["*"])])
def test_the_line_that_the_refusal_gives_lets_the_run_go_on(read, tmp_path, n_markers, n_shifted, advised):
    rng = np.random.default_rng(0)
    study = '[[tables]]\npath = "a.csv"\nsubject = "id"\nmodality = "M"\n'

    def rows(by):
        table = pd.DataFrame(rng.normal(20, 1, (60, n_markers))).add_prefix("m")
        table.iloc[:, :n_shifted] -= by
        return table.to_csv(index_label="id", lineterminator="|")

    folder, source = saved(tmp_path, read(study, a=rows(0))), str(tmp_path / "study.toml")
    with pytest.raises(ValueError, match="shifted") as refusal:
        open_models(folder, source, read(study, a=rows(1.5)))
    line = re.search(r"trust = \[.*\]", str(refusal.value))[0]
    assert tomllib.loads(line) == {"trust": advised}
    applied = open_models(folder, source, read(study + line))
    assert "shifted" in applied.comparison
    assert not applied.is_training


def test_a_named_cohort_can_say_that_its_shift_is_real(tmp_path):
    oasis = galenb.load("oasis2")
    folder, new = saved(tmp_path, oasis[:90]), lowered(oasis[90:], ["nWBV"])
    with pytest.raises(ValueError, match="-p shift_is_real True"):
        open_models(folder, "oasis2", new)
    with pytest.raises(ValueError, match="True or False"):
        open_models(folder, "oasis2", new, shift_is_real="no")
    assert "nWBV" in open_models(folder, "oasis2", new, shift_is_real=True).comparison
    assert open_models(folder, "oasis2", oasis[90:]).comparison.startswith("No shift")
    assert open_models(folder, "oasis2", new[:4]).comparison.startswith("No comparison")


@pytest.mark.parametrize("modalities", [{"M": ["hip", "tau"]}, {}])
def test_the_training_study_is_recognised_in_disguise(clinic, tmp_path, modalities):
    table, other = clinic(60), clinic(60, seed=1)
    folder = saved(tmp_path, cohort_of(table.query("years < 2"), modalities=modalities))

    def is_training(rows, **keys):
        return open_models(folder, "", cohort_of(rows, modalities=modalities, **keys), shift_is_real=True).is_training

    renamed = table.assign(id=table["id"].str[::-1]).sample(frac=1, random_state=0)
    assert is_training(renamed, name="another")
    assert is_training(table.assign(hip=table["hip"] - 400, tau=table["tau"] + 1))
    assert is_training(pd.concat([renamed.assign(site="A"), other.assign(site="B")], ignore_index=True), site="site")
    assert not is_training(other)


def test_older_models_are_compared_through_their_estimators(clinic, tmp_path):
    cohort, new = cohort_of(clinic(61), diagnosis="dx"), cohort_of(clinic(60, seed=1))
    training = {key: value for key, value in describe(cohort).items() if key != "markers"}
    galenb.save_model({"training": training}, tmp_path / MODELS)
    assert open_models(str(tmp_path), "", lowered(new, ["hip"])).comparison.startswith("No comparison")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The stage")
        stager = galenb.Stager().fit(shift.first_values(cohort), cohort.diagnosis[cohort.first])
    models = {"adjuster": galenb.ICVAdjuster().fit(cohort), "GALE": galenb.GALE(1).fit(cohort), "stager": stager}
    galenb.save_model(models | {"training": training}, tmp_path / MODELS)
    assert re.match("No shift.*rough", open_models(str(tmp_path), "", new).comparison)
    assert open_models(str(tmp_path), "", cohort[::-1]).is_training
    with pytest.raises(ValueError, match="most of all hip"):
        open_models(str(tmp_path), "", lowered(new, ["hip"], 1.5))


def test_each_site_is_compared_with_the_others(simulated):
    sites = np.repeat(np.array(["A", "B", "C", "tiny", None], dtype=object), [80, 80, 25, 4, 11])
    assert not site_shifts(simulated, sites)["shifted"].any()

    features = lowered(simulated, simulated.modalities["VBM"]).features
    moved = replace(simulated, features=features.where(pd.Series(sites[simulated.owner] == "C"), simulated.features))
    table = site_shifts(moved, sites)
    assert table["subjects"].to_dict() == {"A": 80, "B": 80, "C": 25}
    assert table["shifted"].tolist() == [False, False, True]
    assert table.loc["C", "modality"] == "VBM"
    assert table.loc["C", "deviations"] == pytest.approx(1, abs=0.25)


def test_sites_that_cannot_be_compared(simulated):
    assert site_shifts(simulated, [None] * 200).empty
    assert site_shifts(simulated, ["A"] * 197 + ["B"] * 3)["deviations"].isna().all()
    assert site_shifts(simulated.only([]), ["A", 2] * 100)["deviations"].isna().tolist() == [True, True]
    with pytest.raises(ValueError, match="each of 200 subjects"):
        site_shifts(simulated, ["A"])
