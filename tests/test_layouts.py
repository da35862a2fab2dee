"""No guess about a table's layout, or a column's type, changes a value."""

import inspect
import json

import numpy as np
import pandas as pd
import pytest

import galenb
from galenb import Cohort
from galenb.home import DATA

STUDY = '[[tables]]\npath = "a.csv"\nsubject = "id"\ntime = "years"\nmodalities.M = ["x"]\n'


@pytest.mark.parametrize("last", ["NA", "", '"seen"'])
def test_rs_row_names_are_named_and_then_read(read, last):
    rows = f'"id";"years";"x";"note"|"4";17;0;5.5;{last}|"9";17;1;6.5;{last}'
    with pytest.raises(ValueError, match="'4', is R's row names, set row_names = true"):
        read(STUDY, a=rows)
    cohort = read(STUDY + "row_names = true")
    assert (cohort.subjects.tolist(), cohort.features["x"].tolist()) == (["17"], [5.5, 6.5])


def test_rows_that_end_in_a_separator(read):
    assert read(STUDY, a="id,years,x|1,0,5,|1,1,6,").features["x"].tolist() == [5, 6]
    assert read(STUDY + "row_names = false", a="id,years,x|1,0,5,|2,0,6,").features["x"].tolist() == [5, 6]


def test_another_columns_decimal_comma_makes_no_thousands(read):
    rows = "id;years;x;kg|1;0;1.875;61,5|1;1;2.250;60,0"
    assert read(STUDY, a=rows).features["x"].tolist() == [1.875, 2.25]
    both = STUDY + 'covariates = "kg"\n'
    with pytest.raises(ValueError, match=r"'x' has '1.875' at row 2.*decimal"):
        read(both)
    for mark, x in ((".", 1.875), (",", 1875)):
        cohort = read(both + f'decimal = "{mark}"')
        assert (cohort.features["x"][0], cohort.covariates["kg"][0]) == (x, 61.5)
    with pytest.raises(ValueError, match=r"'x' has '1,875' at row 2.*decimal"):
        read(STUDY, a=rows.replace(".", ","))


@pytest.mark.parametrize("seed", range(6))
def test_columns_that_are_not_read_change_nothing(read, tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.arange(8) // 2, "years": np.arange(8) % 2, "x": rng.integers(1001, 9999, 8) / 1000})
    junk = {"kg": "70,5", "cost": "1.234,5", "note": "a; b, c", "code": "-999", "empty": "", "when": "01/02/2020"}
    for name in rng.choice(list(junk), 3, replace=False):
        table.insert(rng.integers(table.shape[1] + 1), name, junk[name])
    encoding = rng.choice(["utf-8", "utf-16", "windows-1252"])
    table.assign(Größe=1).to_csv(tmp_path / "a.csv", sep=rng.choice(list(",;\t")), index=False, encoding=encoding)
    assert read(STUDY + f'encoding = "{encoding}"').features["x"].tolist() == table["x"].tolist()


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_by_its_key(read, tmp_path, encoding):
    (tmp_path / "a.csv").write_text("id,years,x\nZoë,0,1", encoding=encoding)
    with pytest.raises(ValueError, match=r"a.csv: .*encoding = "):
        read(STUDY)
    assert read(STUDY + f'encoding = "{encoding}"').subjects.tolist() == ["Zoë"]
    with pytest.raises(ValueError, match="no encoding named 'ansii'"):
        read(STUDY + 'encoding = "ansii"')


def test_sites_are_categories_when_they_show_it_or_are_declared(build, clinic):
    table = clinic(30).assign(site=np.repeat([4, 7, 12], 30))
    assert build(table, covariates=["site"]).covariates["site"].dtype == float
    declared = build(table, covariates=["site"], categories=["site"])
    assert declared.covariates["site"].unique().tolist() == ["4", "7", "12"]
    lettered = build(table.assign(site=table.site.astype(str).replace("12", "7a")), covariates=["site"])
    assert lettered.covariates["site"].unique().tolist() == ["4", "7", "7a"]
    with pytest.raises(ValueError, match="`categories` names 'hip', which is no covariate"):
        build(table, categories=["hip"])


def test_a_category_means_the_same_to_a_model_however_a_small_table_types_it(build, clinic):
    table = clinic(30).assign(site=np.repeat(["4", "7", "7a"], 30))
    table["Memory"] += 3 * table.years * (table.site == "4")
    keys = {"covariates": ["site"], "scores": ["Memory"]}
    cohort = build(table, **keys)
    model = galenb.Forecaster("Memory").fit(cohort)
    alone = build(table[:3].assign(site=4.0), **keys)
    np.testing.assert_allclose(model.predict(alone), model.predict(cohort)[:1])


def test_a_word_among_ages_is_a_question_with_three_answers(build, clinic):
    table = clinic().astype({"age": object})
    table.loc[5, "age"] = "refused"
    assert (
        build(table, covariates=["age"], **build.advice("missing", table, covariates=["age"])[1])
        .covariates.isna()
        .any(axis=None)
    )
    assert "refused" in set(build(table, covariates=["age"], categories=["age"]).covariates["age"])
    table.loc[5, "age"] = "90+"
    assert (
        build(table, covariates=["age"], **build.advice("censored", table, covariates=["age"])[1]).covariates["age"][5]
        == 90
    )


def test_a_slip_in_one_subjects_covariate_is_no_category(build, clinic):
    table = clinic().assign(school=np.tile(["8", "12", "16", "9"], 10).repeat(3))
    table.loc[:2, "school"] = "12y"
    with pytest.raises(ValueError, match="'school' has '12y' at row 2"):
        build(table, covariates=["school"])


def test_case_tells_genotypes_apart_and_nothing_else(build, clinic):
    table = clinic(6).assign(gene=np.repeat(["AA", "Aa", "aa"], 6), sex=np.repeat(["Male", "male", "Male"], 6))
    assert build(table, covariates=["gene", "sex"]).covariates.nunique().tolist() == [3, 1]


def test_two_names_of_one_stage_are_one_stage(build, clinic):
    table = clinic()
    table.loc[::5, "dx"] = table.dx.replace({"NC": "CN", "AD": "Dementia"})
    for keys in ({}, {"stages": ["NC", "MCI", "AD"]}):
        cohort = build(table, diagnosis="dx", **keys)
        assert cohort.about.stages == ("NC", "MCI", "AD") and cohort.diagnosis.tolist() == clinic().dx.tolist()
    cohort = build(clinic(), diagnosis="dx", scores=["MMSE"])
    respelt = build(clinic().replace({"NC": "Control"}), diagnosis="dx", scores=["MMSE"])
    model = galenb.Forecaster().fit(cohort)
    np.testing.assert_array_equal(model.predict(respelt), model.predict(cohort))


def test_patterns_and_mapped_stages(build, clinic):
    table = clinic().assign(
        lh_10=1.0, lh_9=2.0, lh_empty=np.nan, cdr=lambda t: t.dx.map({"NC": 0, "MCI": 0.5, "AD": 2})
    )
    keys = {"diagnosis": "cdr", "stages": {"well": 0, "ill": [0.5, 2]}, "scores": ["M*"], "volumes": ["lh_?"]}
    cohort = build(table, modalities={"M": ["hip", "lh_*"]}, **keys)
    assert (list(cohort.features), list(cohort.scores)) == (["hip", "lh_9", "lh_10"], ["Memory", "MMSE"])
    assert (cohort.about.stages, cohort.about.volumes) == (("well", "ill"), ("lh_9",))
    assert ((cohort.diagnosis == "well") == (table.cdr == 0)).all()


@pytest.mark.parametrize(
    ("keys", "argument"),
    [
        ({"static": ["typo"]}, "static"),
        ({"scores": ["MMSE"], "ranges": {"mmse": (0, 30)}}, "ranges"),
        ({"scores": ["MMSE"], "ranges": {"MMSE": 30}}, "ranges"),
        ({"scores": ["MMSE"], "ranges": {"MMSE": (30, 0)}}, "ranges"),
        ({"ranges": (0, 30)}, "ranges"),
        ({"modalities": ["hip", "tau"]}, "modalities"),
        ({"modalities": {}}, "modalities"),
        ({"modalities": {"M": [["hip"]]}}, "modalities"),
        ({"volumes": ["hippo"]}, "volumes"),
        ({"structures": {"Hippocampus": ["hippo"]}}, "structures"),
        ({"diagnosis": ["dx"]}, "diagnosis"),
        ({"diagnosis": "dx", "stages": "NC"}, "stages"),
        ({"icv": "eTIV"}, "icv"),
        ({"date_order": "dym"}, "date_order"),
        ({"trust": ["hippo"]}, "trust"),
        ({"min_follow_ups": -1}, "min_follow_ups"),
    ],
)
def test_from_frame_names_the_argument_at_fault(clinic, keys, argument):
    with pytest.raises(ValueError, match=f"`{argument}`"):
        Cohort.from_frame(clinic(), **{"subject": "id", "time": "years", "modalities": {"M": ["hip"]}} | keys)


def test_from_frame_has_no_hidden_arguments(clinic):
    assert all(p.kind != p.VAR_KEYWORD for p in inspect.signature(Cohort.from_frame).parameters.values())
    with pytest.raises(TypeError, match=r"from_frame.*'score'"):
        Cohort.from_frame(clinic(), subject="id", time="years", modalities={"M": ["hip"]}, score="MMSE")


@pytest.mark.parametrize("name", ["simulated", "oasis2", "made-up", "awkward"])
def test_an_exported_cohort_is_built_again_whole_through_csv_and_json(name, clinic, tmp_path):
    if name == "made-up":
        cohort = galenb.read_cohort(DATA / "example" / "study.toml")
    elif name == "awkward":
        table = clinic().rename(columns={"tau": "time", "age": "Subject"}).assign(site=3, cdr=0.5, head=1500.0)
        table.loc[0, "Memory"] = 999
        keys = {"covariates": ["Subject", "site", "hip"], "categories": ["site"], "trust": ["Memory", "years"]}
        keys |= {"scores": ["Memory"], "diagnosis": "cdr", "icv": "head", "modalities": {"M": ["hip", "time"]}}
        cohort = Cohort.from_frame(table, subject="id", time="years", **keys)
    else:
        cohort = galenb.load(name, **({"n_subjects": 30, "n_snps": 20} if name == "simulated" else {}))
    table, layout = cohort.export()
    table.to_csv(tmp_path / "cohort.csv", index=False)
    table = pd.read_csv(tmp_path / "cohort.csv", dtype={layout["subject"]: str})
    again = Cohort.from_frame(table, **json.loads(json.dumps(layout)))
    assert again.about == cohort.about and again.fingerprint == cohort.fingerprint
    recorded = ["site", "death"] if name == "made-up" else []
    assert list(cohort.to_frame()) == ["subject", "time", "diagnosis", *recorded, *cohort.features, *cohort.scores]


def test_part_of_a_cohort_can_be_exported(simulated):
    part = simulated[:20].only(["VBM"])
    table, layout = part.export()
    pd.testing.assert_frame_equal(Cohort.from_frame(table, **layout).export()[0], table)
