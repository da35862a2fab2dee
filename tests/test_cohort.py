import inspect
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import galenb
from galenb.about import About
from galenb.errors import NotAMatrix
from galenb.home import DATA
from galenb.intake.stages import Numbered
from galenb.shapes import shape_features

NAN = np.nan


@pytest.fixture
def cohort():
    table = pd.DataFrame(
        [
            ("b", 24, 5.0, NAN, NAN, "AD"),
            ("a", 6, 1.0, 2, 30, "NC"),
            ("b", 0, 3.0, NAN, 27, "MCI"),
            ("a", 18, 2.0, NAN, 28, "MCI"),
            ("b", 12, NAN, 1, 25, "MCI"),
            ("c", 0, 7.0, 0, 20, "AD"),
        ],
        columns=["id", "month", "volume", "snp", "MMSE", "DX"],
    )
    modalities = {"MRI": ["volume"], "SNP": ["snp"]}
    return galenb.Cohort.from_frame(
        table, subject="id", time="month", static=["SNP"], modalities=modalities, scores=["MMSE"], diagnosis="DX"
    )


def test_visits_are_ordered_from_each_baseline(cohort):
    frame = cohort.to_frame()
    assert list(frame) == ["subject", "time", "diagnosis", "volume", "snp", "MMSE"]
    assert frame.subject.tolist() == list("aabbbc")
    np.testing.assert_array_equal(
        frame[["time", "volume", "snp"]].T, [[0, 1, 0, 1, 2, 0], [1, 2, 3, NAN, 5, 7], [2, 2, 1, 1, 1, 0]]
    )
    assert cohort.about.stages == ("NC", "MCI", "AD")


def test_hold_out_removes_the_last_scored_visit_and_all_later_ones(cohort):
    history, y, horizon = cohort.hold_out("MMSE")
    assert history.subjects.tolist() == ["a", "b"]
    assert history.time.tolist() == [0, 0]
    assert (y.tolist(), horizon.tolist()) == ([28, 25], [1, 1])
    with pytest.raises(ValueError, match="Did you mean 'MMSE'"):
        cohort.hold_out("mmse")


def test_indexing_by_position_mask_and_as_scikit_learn_does(cohort):
    assert cohort.shape == (3,)
    assert cohort[[2, 0, 0], ...].to_frame().volume.tolist() == [7, 1, 2, 1, 2]
    assert cohort[np.array([False, True, False])].subjects.tolist() == cohort[1].subjects.tolist() == ["b"]
    assert cohort[:].fingerprint == cohort.fingerprint != cohort[:2].fingerprint


def test_every_argument_and_field_is_documented():
    for documented in (galenb.Cohort, galenb.Cohort.from_frame, About):
        for name in inspect.signature(documented).parameters:
            assert f"\n{name} : " in inspect.getdoc(documented)


def test_a_regressor_is_told_what_to_put_before_it(cohort):
    with pytest.raises(NotAMatrix, match=r"^A Cohort is not a matrix.*Baseline, GALE or Trajectory"):
        Ridge().fit(cohort, [1, 2, 3])


@pytest.mark.parametrize("part", ["features", "scores", "covariates", "shapes", "time", "icv", "diagnosis", "subjects"])
def test_the_fingerprint_follows_an_edit_in_place(simulated, part):
    cohort = simulated[:40]
    before, values = cohort.fingerprint, getattr(cohort, part)
    if isinstance(values, pd.DataFrame):
        values.iloc[-1, -1] = 0.123
    else:
        values[-1] = 0.123
    assert cohort.fingerprint != before


def test_the_fingerprint_tells_names_orders_and_types_apart(cohort):
    site = pd.DataFrame({"site": [1, 1, 2, 2, 2, 1]})
    sites = [site.astype(dtype) for dtype in (int, float, object, str, "Int64", "category")]
    sites += [site.astype(pd.CategoricalDtype(levels, ordered=True)) for levels in ([1, 2], [2, 1])]
    sites += [site.astype(float).astype(object), site.rename(columns={"site": "centre"})]
    features = [
        cohort.features.iloc[:, ::-1],
        cohort.features.set_axis(["snp", "volume"], axis=1),
        cohort.features.astype("float32"),
        cohort.features.astype({"snp": int}),
    ]
    cohorts = [cohort, replace(cohort, modalities={"MRI": ("volume", "snp")})]
    cohorts += [replace(cohort, covariates=table) for table in sites]
    cohorts += [replace(cohort, features=table) for table in features]
    cohorts += [replace(cohort, shapes=pd.DataFrame({name: cohort.time})) for name in ("left", "right")]
    cohorts += [replace(cohort, subjects=np.array(ids, dtype=object)) for ids in ([1, 2, 3], ["1", "2", "3"])]
    for label in ("0.5", Numbered("0.5"), 0.5):
        cohorts.append(replace(cohort, diagnosis=np.array([label] * 6, dtype=object)))
        cohorts.append(replace(cohort, about=replace(cohort.about, stages=(label,))))
    assert len({each.fingerprint for each in cohorts}) == len(cohorts)


def test_the_fingerprint_ignores_how_a_table_lies_in_memory(simulated):
    cohort = simulated[:40]
    values, columns = cohort.features.to_numpy(), cohort.features.columns
    tables = [pd.DataFrame(np.array(values, order=order), columns=columns, copy=False) for order in "CF"]
    tables.append(pd.concat([cohort.features.iloc[:, :7], cohort.features.iloc[:, 7:]], axis=1))
    assert {replace(cohort, features=table).fingerprint for table in tables} == {cohort.fingerprint}


def test_the_fingerprint_survives_an_export(cohort, simulated):
    numbered = galenb.Cohort.from_frame(
        pd.DataFrame({"id": np.int32([1, 2]), "years": 0, "x": [1, 2], "cdr": [0, 0.5], "site": [7, 8], "ill": True}),
        subject="id",
        time="years",
        modalities={"M": ["x"]},
        diagnosis="cdr",
        covariates=["site", "ill"],
        categories=["site"],
    )
    for original in (cohort, numbered, simulated[5:20], galenb.load("oasis2")):
        table, layout = original.export()
        assert galenb.Cohort.from_frame(table, **layout).fingerprint == original.fingerprint


@pytest.mark.slow
def test_the_fingerprint_is_the_same_in_another_process():
    study = DATA / "example" / "study.toml"
    script = "import sys, galenb; print(galenb.read_cohort(sys.argv[1]).fingerprint)"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script, study], env=environment, text=True)
    assert printed.strip() == galenb.read_cohort(study).fingerprint


def test_the_simulator_has_both_papers_shapes(simulated):
    stage = pd.Series(simulated.diagnosis[simulated.first])
    assert stage.value_counts().to_dict() == {"NC": 208, "MCI": 171, "AD": 77}
    masked = simulated.owner[simulated.shapes.notna().all(axis=1)]
    assert stage[masked].value_counts().to_dict() == {"NC": 161, "MCI": 104, "AD": 56}
    assert [len(columns) for columns in simulated.modalities.values()] == [90, 56, 1224]
    assert simulated.n_visits.min() == 4
    assert set(simulated.time * 12) == {0, 6, 12, 24, 36}
    assert len(simulated.about.ranges) == 9
    assert all(simulated.scores[name].between(*limits).all() for name, limits in simulated.about.ranges.items())


def test_the_simulator_is_seeded_and_links_neighbouring_snps(simulated):
    one, again, other = (galenb.load("simulated", n_subjects=12, seed=seed).fingerprint for seed in (1, 1, 2))
    assert one == again != other
    links = simulated.only(["SNP"]).features.iloc[simulated.first, :24].corr().to_numpy()
    assert links[:12, :12].min() > 0.2 > np.abs(links[:12, 12:]).mean()


def test_the_inclusion_rule_counts_each_step():
    oasis = galenb.load("oasis2")
    assert (len(oasis), len(oasis.time), len(galenb.include(oasis)[0])) == (150, 373, 150)
    kept, counts = galenb.include(oasis, min_follow_ups=3)
    assert counts.subjects.tolist() == [150, 150, 150, 13]
    assert kept.n_visits.min() == 4


def test_icv_adjustment_is_a_regression_on_baseline_controls(simulated):
    train, new = simulated[:300], simulated[300:]
    controls = train.first[train.diagnosis[train.first] == "NC"]
    slope = np.polyfit(train.icv[controls], train.features["Left-Hippocampus"][controls], 1)[0]
    adjusted = galenb.ICVAdjuster().fit(train).transform(new)
    expected = new.features["Left-Hippocampus"] - slope * (new.icv - train.icv[controls].mean())
    np.testing.assert_allclose(adjusted.features["Left-Hippocampus"], expected)
    assert adjusted.features["lh_precuneus_thickness"].equals(new.features["lh_precuneus_thickness"])


def test_shape_features_worked_on_paper():
    before, after = np.zeros((2, 9, 9, 9), bool)
    before[0, 0, :2], after[0, 0, 1:3] = True, True  # three voxels in the box: only before, both, only after
    dice_left, dice_right, dice_both, left, _ = shape_features((before, before), (after, before))
    assert (dice_left, dice_right, dice_both) == (0.5, 1, 0.75)
    assert left == pytest.approx(np.log(1.5 * 1.5 * 0.75) / 3)
