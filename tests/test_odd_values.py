"""A code for a gap, or a slip, is never read as data. A real extreme loads, and does not spoil the others."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import galenb
from galenb import extremes
from galenb.intake import odd

ROLES = {"scores": ["MMSE", "Memory"], "covariates": ["age"], "diagnosis": "cdr", "volumes": ["hip"]}


@pytest.fixture
def table(clinic):
    return clinic().assign(cdr=lambda t: t.dx.map({"NC": 0, "MCI": 0.5, "AD": 1}))


def test_a_known_range_is_never_dropped(build, table):
    table.loc[[4, 9], "MMSE"] = 97, 31
    message, advice = build.advice("missing", table, **ROLES)
    assert "'MMSE' has 97 at row 6, 31 at row 11, outside its range of 0 to 30" in message
    cohort = build(table, **ROLES, **advice)
    assert cohort.about.ranges == {"MMSE": (0, 30)}
    assert np.flatnonzero(cohort.scores["MMSE"].isna()).tolist() == [4, 9]
    assert build(table, **ROLES, **build.advice("ranges", table, **ROLES)[1]).score("MMSE").max() == 97


@pytest.mark.parametrize(
    ("name", "highest"), [("mmse", 30), ("MMSE_total", 30), ("MoCA score", 30), ("ADAS-Cog 13", 85)]
)
def test_a_score_is_known_under_its_usual_spellings(build, table, name, highest):
    assert build(table.rename(columns={"MMSE": name}), scores=[name]).about.ranges == {name: (0, highest)}


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *[("Memory", code) for code in (999, -9, -1, 888, -97)],
        *[("tau", code) for code in (-999, 9999, -4, -2, -9998, 999.99, 9999999)],
        *[("age", code) for code in (999, -9)],
        ("hip", -99),
        ("Memory", 420),
        ("hip", 36_000),
        ("hip", 3.6),
        ("hip", 0),
    ],
)
def test_an_odd_value_is_named_and_can_be_made_a_gap_or_trusted(build, table, column, value):
    table = table.astype({column: float})
    table.loc[10, column] = value
    message, as_gap = build.advice("missing", table, **ROLES)
    assert f"{column!r} has {value} at row 12" in message and "1 problem" in message
    assert np.flatnonzero(build(table, **ROLES, **as_gap).export()[0][column].isna()).tolist() == [10]
    as_real = build.advice("trust", table, **ROLES)[1]
    assert build(table, **ROLES, **as_real).export()[0][column][10] == value


@pytest.mark.parametrize("code", [-9, -1, 8, 99])
def test_a_code_is_no_stage(build, table, code):
    table.loc[10, "cdr"] = code
    message, advice = build.advice("missing", table, **ROLES)
    assert f"'cdr' has {code} at row 12" in message
    cohort = build(table, **ROLES, **advice)
    assert cohort.about.stages == (0, 0.5, 1) and cohort.diagnosis[10] is None
    assert build(table, **ROLES, stages=[0, 0.5, 1, code]).about.stages[-1] == code


@pytest.mark.parametrize("code", [-9, -1, 99, 999])
def test_a_code_is_no_time(build, table, code):
    table.loc[10, "years"] = code
    message, advice = build.advice("missing", table)
    assert f"'years' has {code} at row 12" in message
    assert build(table, **advice)[3].time.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("usual", "extra", "codes"),
    [
        (range(60), [-2, -99, -99], [-99, -99]),
        (range(56), [99] * 3, [99] * 3),
        ([0, 1, 2] * 9, [9], [9]),
        (np.linspace(2, 3, 20), np.float32([99.9, -999.9]), np.float32([99.9, -999.9])),
        (range(-9, 10), [], []),
        (range(60, 76), [88] * 3, []),
        ([-1, 0, 1] * 9, [], []),
        (range(12), [9], []),
    ],
)
def test_which_values_are_codes(usual, extra, codes):
    values = np.r_[usual, extra].astype(float)
    np.testing.assert_array_equal(values[odd.gap_codes(values)], codes)


def test_a_code_in_a_float32_column_can_be_listed(table):
    table = table.astype({"tau": "float32"})
    table.loc[3, "tau"] = -999.9
    keys = {"subject": "id", "time": "years", "modalities": {"M": ["tau"]}}
    with pytest.raises(ValueError, match=r"missing=\{'tau': \[-999\.9\]\}"):
        galenb.Cohort.from_frame(table, **keys)
    assert galenb.Cohort.from_frame(table, missing=[-999.9], **keys).features["tau"].isna().sum() == 1


def test_a_score_with_a_floor_loads(build, table):
    table["boxes"] = np.r_[[0] * 90, [0.5] * 27, 3, 4, 4.5]
    assert build(table, scores=["boxes"]).score("boxes").max() == 4.5


def test_an_ordered_category_is_no_excuse_for_a_code(table):
    table["cdr"] = pd.Categorical(table.cdr.mask(table.index == 3, -9), ordered=True)
    keys = {"subject": "id", "time": "years", "modalities": {"M": ["tau"]}, "diagnosis": "cdr"}
    with pytest.raises(ValueError, match="'cdr' has -9 at row 3"):
        galenb.Cohort.from_frame(table, **keys)
    assert galenb.Cohort.from_frame(table, missing={"cdr": -9}, **keys).about.stages == (0, 0.5, 1)


def test_a_screening_day_that_everyone_has_is_a_time(build, table):
    cohort = build(table.assign(day=table.years.map({0: -7, 1: 0, 2: 99})), time="day")
    np.testing.assert_allclose(cohort[0].time * 365.25, [0, 7, 106])


def test_codes_hold_in_their_own_column_and_are_counted_there(build, table):
    table.loc[:2, "age"], table.loc[[5, 7], "MMSE"] = 88, 88
    cohort = build(table, **ROLES, **build.advice("missing", table, **ROLES)[1])
    assert cohort.covariates["age"].notna().all()
    everywhere = build(table, **ROLES, missing=[88])
    counts = {what.split()[2]: count for _, what, count in everywhere.about.intake if "`missing`" in what}
    assert counts == {"MMSE": 2, "age": (table.age == 88).sum()}
    with pytest.raises(ValueError, match=r"`missing` names 'MMES', which is no column. Did you mean 'MMSE'"):
        build(table, missing={"MMES": [88]})


def test_a_sum_or_a_scale_does_not_disguise_a_code(read):
    rows = "id,years,l,r|" + "|".join(f"{i},0,{3400 + i},{3500 - i}" for i in range(9)) + "|9,0,-999,3300"
    study = '[[tables]]\npath = "a.csv"\nsubject = "id"\ntime = "years"\n'
    for keys in ('sum.both = ["l", "r"]\nmodalities.M = "both"\n', 'scale.l = 0.001\nmodalities.M = "l"\n'):
        with pytest.raises(ValueError, match="'l' has -999 at row 11"):
            read(study + keys, a=rows)
        assert read(study + keys + "missing.l = [-999]").features.isna().sum(axis=None) == 1
    with pytest.raises(ValueError, match=r"missing = \{ l = \[34567\] \}"):
        read(study + keys + 'preset = "plain"\nicv = "l"', a=rows.replace("-999", "34567"))


@pytest.mark.parametrize("seed", range(8))
def test_ordinary_columns_load_and_any_code_among_them_is_caught(build, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(60, 300))
    columns = {
        "protein": np.r_[rng.lognormal(0, 1.5, n - 1), 5000],
        "z": rng.normal(size=n).round(1),
        "change": rng.integers(-9, 10, n),
        "contrast": rng.integers(-1, 2, n),
        "allele": rng.binomial(2, 0.02, n),
        "percent": rng.integers(0, 101, n),
        "ventricle": rng.lognormal(10, 0.5, n).round(),
        "WM-hypointensities": rng.lognormal(5, 2, n).round() * (rng.random(n) < 0.95),
    }
    table = pd.DataFrame(columns).assign(id=range(n), years=0, age=rng.integers(60, 100, n))
    table["symptoms"] = rng.negative_binomial(1, 0.1, n)
    keys = {"modalities": {"M": list(columns)}, "volumes": list(columns)[-2:], "scores": ["symptoms"]}
    np.testing.assert_allclose(build(table, covariates=["age"], **keys).features, table[list(columns)])
    column, row, code = rng.choice(["z", "change", "percent", "age"]), rng.integers(n), rng.choice([-999, 999, 9999])
    table.loc[row, column] = code
    with pytest.raises(ValueError, match=f"'{column}' has {code} at row {row + 2},"):
        build(table, covariates=["age"], **keys)


def test_limits_stand_only_around_a_few_extremes():
    plain, rare_allele = np.arange(100.0), np.r_[np.zeros(99), 2]
    two_groups = np.r_[np.arange(92.0), np.full(8, 1e4)]
    counts, limits = extremes.find(np.column_stack([np.r_[plain[:-1], 1e4], plain, rare_allele, two_groups]))
    assert counts.tolist() == [1, 0, 0, 0]
    assert limits[:, 0].tolist() == [10 - 79, 89 + 79] and np.isinf(limits[:, 1:]).all()
    skewed = np.random.default_rng(0).lognormal(0, 1.5, (200, 30))
    counts, limits = extremes.find(skewed)
    assert counts.sum() > 30 and ((skewed.clip(*limits) != skewed).sum(axis=0) == counts).all()


@pytest.mark.parametrize("visit", [0, 2])
@pytest.mark.parametrize("model", [galenb.GALE(2), galenb.Trajectory()], ids=["GALE", "Trajectory"])
def test_one_extreme_marker_barely_moves_the_other_subjects(clinic, model, visit):
    def explained(table):
        cohort = galenb.Cohort.from_frame(table, subject="id", time="years", modalities={"M": ["hip", "noise"]})
        X, y = model.fit_transform(cohort), table.Memory[table.years == 2]
        return LinearRegression().fit(X, y).score(X[1:], y[1:]), cohort

    table = clinic(150).assign(noise=np.random.default_rng(0).normal(size=450))
    clean = explained(table)[0]
    table.loc[visit, "hip"] *= 10
    spoilt, cohort = explained(table)
    assert spoilt > clean - 0.03 > 0.8
    assert cohort.features["hip"][visit] == table.hip[visit]
    assert [count for _, what, count in cohort.about.intake if "extreme values of hip" in what] == [1]


def test_one_extreme_marker_barely_moves_the_forecasts(clinic):
    def errors(table):
        keys = {"subject": "id", "time": "years", "modalities": {"M": ["hip"]}, "scores": ["Memory"]}
        history, y, horizon = galenb.Cohort.from_frame(clinic(100, seed=1), **keys).hold_out("Memory")
        model = galenb.Forecaster("Memory", use_scores=False).fit(galenb.Cohort.from_frame(table, **keys))
        return np.sqrt(np.mean((model.predict(history, horizon) - y) ** 2))

    table = clinic(150)
    assert errors(table.assign(hip=table.hip * np.where(table.id == "p0", 70, 1))) < 1.3 * errors(table)
