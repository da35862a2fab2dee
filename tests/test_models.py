"""Saved models, applying them to another study, and what notebooks 01 and 12 compute."""

import json
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import galenb
from galenb.home import DATA
from galenb.io.conform import conform, describe
from galenb.io.models import FORMAT
from galenb.study import census, results
from galenb.study.applying import open_models
from galenb.study.models import MODELS, fit_models, fit_without, subject_folds

REFERENCE = Path(__file__).parent / "reference"
script = SimpleNamespace(**runpy.run_path(str(REFERENCE / "write_models.py")))


@pytest.fixture(scope="module")
def table():
    return script.simulated_table(43, 2)


@pytest.mark.slow
def test_a_saved_model_gives_the_same_outputs_and_holds_no_subject(table, tmp_path):
    cohort = script.cohort_of(table)
    models = script.fit(cohort)
    galenb.save_model(models, tmp_path / "m")
    loaded = galenb.load_model(tmp_path / "m")
    assert script.outputs(loaded, cohort) == script.outputs(models, cohort)
    assert [model.get_params() for model in loaded.values()] == [model.get_params() for model in models.values()]
    assert not hasattr(loaded["DIML"], "pairs_")
    with np.load(tmp_path / "m") as arrays:
        assert b"sim00" not in arrays["document"].tobytes()
        assert not any(np.isin(table["WholeBrain"], array).any() for array in arrays.values() if array.dtype == float)
        assert not any(array.ndim > 1 and {len(cohort), len(table)} & set(array.shape) for array in arrays.values())


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_file_of_each_format_gives_its_outputs(version):
    expected = json.loads((REFERENCE / f"models_format{version}.json").read_text())
    models = galenb.load_model(REFERENCE / f"models_format{version}.npz")
    for name, result in script.outputs(models, script.cohort_of(pd.DataFrame(expected["simulated visits"]))).items():
        tolerance = 0.02 if name == "GALE" else 1e-7  # GALE solves a non-convex problem for each subject
        np.testing.assert_allclose(result, expected["outputs"][name], rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"galenb model": 99, "model": 1}, "format 99"),
        ({"galenb model": 1, "model": ["estimator", ["list", ["load", ["dict", []], ["dict", []]]]]}, "unknown"),
        ({"galenb model": 1, "model": ["array", "pickled"]}, "allow_pickle"),
        (None, "not a galenb model"),
    ],
)
def test_other_files_are_refused(tmp_path, document, message):
    path = tmp_path / "m.npz"
    np.savez(path, document=np.frombuffer(json.dumps(document).encode(), np.uint8), pickled=np.array([{}]))
    if document is None:
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match=message):
        galenb.load_model(path)


def test_a_failed_save_leaves_the_old_file(table, tmp_path):
    galenb.save_model({"kept": (1, None, np.inf)}, tmp_path / "m")
    for model in (Ridge(), script.cohort_of(table), galenb.GALE()):
        with pytest.raises(ValueError, match=r"Cannot save|not fitted"):
            galenb.save_model(model, tmp_path / "m")
    assert galenb.load_model(tmp_path / "m") == {"kept": (1, None, np.inf)}


def test_absent_columns_and_other_units_are_named(table):
    cohort = script.cohort_of(table.assign(WholeBrain=table["WholeBrain"] / 1000, SEX="1", ICV=np.nan))
    with pytest.raises(ValueError, match="do not fit") as error:
        conform(cohort.only(["FS"]), describe(script.cohort_of(table)))
    for words in ("'Hippocampus_L'", "'WholeBrain' is about 0.001 times", "'SEX' has none", "no `icv`"):
        assert words in str(error.value)
    assert "'Left-Hippocampus' is" not in str(error.value)


def test_a_sicker_or_tiny_cohort_is_not_mistaken_for_other_units():
    training = describe(galenb.load("simulated", n_subjects=60, n_snps=20))
    other = galenb.load("simulated", n_subjects=60, n_snps=20, seed=1)
    sick = np.flatnonzero(other.diagnosis[other.first] == "AD")
    for rows in [sick, *sick[:, None]]:
        shouted = replace(other[rows], features=other[rows].features.iloc[:, ::-1].rename(columns=str.upper))
        pd.testing.assert_frame_equal(conform(shouted, training).features, other[rows].features)


def test_applying_counts_the_allele_that_training_counted(tmp_path):
    source = str(DATA / "example" / "study.toml")
    training = galenb.read_cohort(source, alleles=["snp0003_G"])
    galenb.save_model({"training": describe(training)}, tmp_path / MODELS)
    new = galenb.read_cohort(source)
    matched = open_models(str(tmp_path), source, new).cohort
    assert matched.features["snp0003_G"].tolist() == (2 - new.features["snp0003_A"]).tolist()


def out_of_fold(cohort):
    return results.out_of_fold(fit_without(subject_folds(cohort), cohort, ["MMSE"]), cohort, 1.0)


@pytest.mark.slow
def test_out_of_fold_predictions_ignore_the_subjects_own_targets(table, tmp_path):
    table = table.assign(subject=table["subject"].replace("sim0000", "=1+1"))
    last = table.index[table["subject"] == "=1+1"][-1]
    before = out_of_fold(script.cohort_of(table))
    table.loc[last, "MMSE"] -= 5
    after = out_of_fold(script.cohort_of(table))
    old, new = (tables["forecasts"].query("target != 'future'").set_index("subject") for tables in (before, after))
    assert new.loc["=1+1", "observed"] == table.loc[last, "MMSE"]
    together = old["fold"] == old.loc["=1+1", "fold"]
    assert (old["predicted"] == new["predicted"])[together].all()
    assert (old["predicted"] != new["predicted"])[~together].mean() > 0.5
    stages = [tables["stages"].set_index("subject")[together] for tables in (before, after)]
    pd.testing.assert_frame_equal(*stages)
    results.write(after, tmp_path)
    assert pd.read_csv(tmp_path / "stages.csv")["subject"][0] == "'=1+1"


def test_stages_that_were_declared_apart_stay_apart_in_the_predictions(clinic):
    keys = {"modalities": {"M": ["hip"]}, "diagnosis": "dx", "stages": ["NC", "CN", "AD"]}
    cohort = galenb.Cohort.from_frame(clinic(60).replace({"MCI": "CN"}), subject="id", time="years", **keys)
    stages = results.predictions(fit_models(cohort, []), cohort, 1)["stages"]
    assert stages["observed"].tolist() == cohort.diagnosis[cohort.last].tolist()


def test_census_counts_gaps():
    rows = pd.DataFrame({"id": [*range(6), 0], "t": [0] * 6 + [1], "dx": ["NC"] * 5 + ["AD", "NC"], "s": range(7)})
    rows = rows.assign(x=[1, 2, 3, 4, 5, np.nan, np.nan], y=[5, 5, 5, 5, 5, np.nan, 6])
    cohort = galenb.Cohort.from_frame(
        rows, subject="id", time="t", modalities={"M": ["x", "y"]}, scores=["s"], diagnosis="dx"
    )
    assert census.gaps(cohort).loc[0, ["visits without", "other gaps", "baseline gaps"]].tolist() == [1, 1, 2]
    np.testing.assert_allclose(census.attendance(cohort)["percent"], np.array([5, 1, 6, 1]) / 6 * 100)
