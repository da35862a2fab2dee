"""A visit holds only what was known at it, and nobody else changes what a subject's visits hold."""

import warnings

import numpy as np
import pandas as pd
import pytest

import galenb
from galenb.study import census

NAN = np.nan
BOTH = {"M": ["hip", "tau"], "PET": ["amyloid"]}


def test_a_binary_marker_from_a_later_visit_stays_there_unless_declared_static(build, clinic):
    table = clinic(12).assign(amyloid=lambda t: (t.dx == "AD").astype(float).where(t.years == 1))
    cohort = build(table, modalities=BOTH)
    np.testing.assert_array_equal(cohort.features["amyloid"], table["amyloid"])
    assert cohort.about.static == ()
    held = build(table, modalities=BOTH, static=["PET"])
    np.testing.assert_array_equal(held.features["amyloid"], table["amyloid"].dropna().repeat(3))


def test_static_must_name_a_modality_that_never_changes(build, clinic):
    with pytest.raises(ValueError, match=r"`static` names 'm', which is no modality. Did you mean 'M'"):
        build(clinic(), static=["m"])
    with pytest.raises(ValueError, match="`static` names 'M', but its column 'hip' changes"):
        build(clinic(), static=["M"])


def test_a_patient_with_one_scan_has_one_forecast_alone_or_among_others(build, clinic):
    model = galenb.Forecaster("MMSE").fit(build(clinic(60), scores=["MMSE"]))
    table = clinic(15, seed=1)
    table.loc[(table.id == "p0") & (table.years > 0), ["hip", "tau"]] = NAN
    alone, among_others = (build(rows, scores=["MMSE"]) for rows in (table[table.id == "p0"], table))
    np.testing.assert_allclose(model.predict_interval(alone)[0], model.predict_interval(among_others)[0])


@pytest.mark.parametrize("seed", range(6))
def test_later_visits_and_other_subjects_change_nothing_that_a_visit_holds(build, clinic, seed):
    rng = np.random.default_rng(seed)
    table = clinic(10, 4, seed).assign(amyloid=rng.integers(0, 3, 10).repeat(4).astype(float))
    for columns in (["hip", "tau"], ["amyloid"], ["MMSE"], ["age"]):
        table[columns] = table[columns].mask(pd.Series(rng.random(40) < 0.6), axis=0)
    keys = {"modalities": BOTH, "scores": ["MMSE"], "covariates": ["age"], "diagnosis": "dx"}
    whole = build(table, **keys).export()[0]
    kept = table.id.isin(rng.choice(table.id.unique(), rng.integers(1, 5))) & (table.years <= rng.integers(3))
    part = build(table[kept], **keys).export()[0]
    pd.testing.assert_frame_equal(part, whole[kept].reset_index(drop=True))


def test_a_diagnosis_that_never_changes_is_remarked_on(build, clinic):
    table = clinic(30, 5)
    ever = table.assign(dx=table.groupby("id").dx.transform("last"))
    with pytest.warns(UserWarning, match="Nobody's diagnosis changes, though 30 subjects"):
        cohort = build(ever, diagnosis="dx")
    assert any("nobody's diagnosis changes" in what and count == 30 for _, what, count in cohort.about.intake)
    assert [caution[:26] for caution in census.cautions(cohort)] == ["Nobody's diagnosis changes"]
    with warnings.catch_warnings(action="error"):
        build(table, diagnosis="dx")
        build(ever[ever.years < 2], diagnosis="dx")
        build(ever.assign(dx="AD"), diagnosis="dx")
        build(ever, diagnosis="dx", trust=["dx"])


def test_a_subject_copied_under_a_second_id_is_refused(build, clinic):
    table = clinic(30, 4)
    copy = table[(table.id == "p7") & (table.years > 0)].assign(id="q1")
    with pytest.raises(ValueError, match=r"copied under a second id.*'p7' and 'q1'.*`trust`"):
        build(pd.concat([table, copy]), scores=["MMSE"])
    with pytest.raises(ValueError, match="copied under a second id"):
        build(pd.concat([table, copy.assign(MMSE=NAN)]), scores=["MMSE"])
    assert len(build(pd.concat([table, copy]), scores=["MMSE"], trust=["id"])) == 31
    assert len(build(pd.concat([table, copy[:2]]), scores=["MMSE"])) == 31


@pytest.mark.parametrize("seed", range(5))
def test_whole_numbers_that_agree_by_chance_are_no_copies(seed):
    rng = np.random.default_rng(seed)
    n, visits = 400, 3 + seed
    level = rng.normal(27, 2, n).repeat(visits)
    table = pd.DataFrame({"id": np.arange(n).repeat(visits), "years": np.tile(np.arange(visits), n)})
    table = table.assign(
        MMSE=(level + rng.normal(size=n * visits)).round().clip(0, 30), falls=rng.poisson(0.3, len(level))
    )
    histories = table.groupby("id").head(3).groupby("id")[["MMSE", "falls"]].agg(tuple)
    assert histories.duplicated().sum() > 10
    keys = {"subject": "id", "time": "years", "modalities": {"M": ["falls"]}, "scores": ["MMSE"]}
    assert len(galenb.Cohort.from_frame(table, **keys)) == n
