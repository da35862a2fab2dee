"""A number becomes a time only in a unit that was declared or that its column's name states."""

import numpy as np
import pandas as pd
import pytest

import galenb
from galenb.io.conform import conform, describe

PER_YEAR = {"years": 1, "months": 12, "weeks": 365.25 / 7, "days": 365.25}
NAMES = {
    "years": ["Years_bl", "yrs", "age", "AgeAtVisit", "age_at_birthday", "years_since_day_0", "study_year"],
    "months": ["months", "mo", "Month_bl", "visitmonth", "age_in_months", "age at visit (months)"],
    "weeks": ["week", "wk", "WeeksFromBaseline"],
    "days": ["day", "STUDYDAY", "days_since_year_1", "age_days"],
}


@pytest.mark.parametrize(("unit", "name"), [(unit, name) for unit, names in NAMES.items() for name in names])
def test_a_name_states_its_unit(build, clinic, unit, name):
    table = clinic(4).drop(columns="age")
    table[name] = table.pop("years") * PER_YEAR[unit] / 2
    np.testing.assert_allclose(build(table, time=name)[0].time, [0, 0.5, 1])


@pytest.mark.parametrize(
    ("name", "times"),
    [
        *[
            (name, [0, 1, 2])
            for name in ("visit_number", "M", "stage", "wave", "average", "day_of_month", "MoCA_visit", "age_m")
        ],
        ("time", [0, 6, 12]),
        ("t", [0, 5.9, 12.3]),
        ("Time", [0, 4, 12]),
        ("time", [1, 2, 3]),
    ],
)
def test_any_other_number_needs_time_unit(build, clinic, name, times):
    table = clinic(4).assign(**{name: np.tile(times, 4)})
    with pytest.raises(ValueError, match=rf"'{name}' has numbers.* at row \d.*time_unit"):
        build(table, time=name)
    np.testing.assert_allclose(build(table, time=name, time_unit="months")[0].time * 12, np.subtract(times, times[0]))


@pytest.mark.parametrize("seed", range(6))
def test_every_way_to_write_a_time_gives_the_same_years(build, clinic, seed):
    rng = np.random.default_rng(seed)
    days = rng.integers(20, 900, (5, 3)).cumsum(axis=1)
    years = ((days - days[:, :1]) / 365.25).ravel()
    dates = pd.Series(pd.Timestamp("2011-03-04") + pd.to_timedelta(days.ravel(), unit="D"))
    unit = rng.choice(list(PER_YEAR))
    labels = {f"visit {k}": day for k, day in enumerate(days.ravel().tolist())}
    table = clinic(5).drop(columns="years")
    for values, keys in [
        (years * PER_YEAR[unit], {"time_unit": unit}),
        (dates.dt.strftime("%d%b%Y:%H:%M:%S").str.upper(), {}),
        (dates.dt.strftime("%d%b%y:09:30").str.lower(), {}),
        ([f"day_{day}_arm_2" for day in days.ravel()], {}),
        (list(labels), {"times": labels, "time_unit": "days"}),
    ]:
        np.testing.assert_allclose(build(table.assign(when=values), time="when", **keys).time, years, atol=1e-9)


def test_redcap_events_and_other_labels(build, clinic):
    events = ["baseline_visit_arm_1", "6_month_follow_up_arm_1", "year_2_arm_1", "Month 30 (Arm 1: Drug)"]
    table = clinic(1, 4).assign(event=events)
    assert build(table, time="event").time.tolist() == [0, 0.5, 2, 2.5]
    table.loc[3, "event"] = "close_out_arm_1"
    with pytest.raises(ValueError, match=r"'close_out_arm_1' at row 5.*`times`"):
        build(table, time="event")
    with pytest.raises(ValueError, match="set time_unit"):
        build(table, time="event", times={"close_out_arm_1": 36})
    assert build(table, time="event", times={"close_out_arm_1": "m36"}).time.tolist() == [0, 0.5, 2, 3]
    with pytest.raises(ValueError, match="has 2 at row 4, to which `times` gives no time"):
        build(
            table.assign(visit=table.years), time="visit", time_unit="months", times={"0": "bl", "1": "m06", "3": "m24"}
        )


@pytest.mark.parametrize("placeholder", ["1900-01-01", "1970-01-01", "2099-12-31", "9999-12-31"])
def test_a_date_that_marks_a_gap_is_named(build, clinic, placeholder):
    table = clinic(1).assign(seen=np.array(["2020-01-01", placeholder, "2021-01-01"], "datetime64[s]"))
    message, advice = build.advice("missing", table, time="seen")
    assert f"'{placeholder}' at row 3, over 20 years" in message
    assert build(table, time="seen", **advice).features["hip"].tolist() == table.hip[::2].tolist()


def test_a_label_among_months_takes_its_time_from_times(build, clinic):
    table = clinic(1).assign(months=["screening", 6, 18])
    assert build(table, time="months", times={"screening": "0"}).time.tolist() == [0, 0.5, 1.5]


def test_no_column_of_a_wide_table_is_copied_to_every_visit_for_want_of_a_time(read):
    wide = '[[tables]]\npath = "a.csv"\nsubject = "id"\nmodality = "M"\nwide = "{column}_{time}"\n'
    with pytest.raises(ValueError, match=r"\['x_y3'\].*`times`.*`exclude`"):
        read(wide, a="id,x_bl,x_year2,x_y3|1,5,6,7")
    assert read(wide + 'times.y3 = "m36"').to_frame()[["time", "x"]].to_numpy().tolist() == [[0, 5], [2, 6], [3, 7]]
    assert read(wide + 'exclude = "x_y3"').features.to_dict("list") == {"x": [5, 6]}


def test_adni_m_is_months_and_a_wide_table_needs_a_unit(read):
    cohort = read('[[tables]]\npath = "a.csv"\ntime = "M"', a="RID,VISCODE,M,Hippocampus|5,bl,0,7100|5,m18,18,7000")
    assert cohort.time.tolist() == [0, 1.5]
    wide = '[[tables]]\npath = "a.csv"\nsubject = "id"\nmodality = "M"\nwide = "{column}_{time}"'
    with pytest.raises(ValueError, match="time_unit"):
        read(wide, a="id,x_1,x_2|1,5,6")
    assert read(wide.replace("{time}", "month{time}"), a="id,x_month0,x_month3|1,5,6").time.tolist() == [0, 0.25]


@pytest.mark.parametrize("subjects", [1, 30])
def test_models_refuse_months_that_were_read_as_years(build, clinic, subjects):
    cohort = build(clinic(40), scores=["MMSE"])
    table = clinic(subjects, seed=1).assign(years=lambda t: 12 * t.years)
    with pytest.raises(ValueError, match=r"time between visits is about 12 times.*`time_unit`"):
        conform(build(table, scores=["MMSE"]), describe(cohort))
    model = galenb.Forecaster().fit(cohort)
    if subjects > 1:
        with pytest.raises(ValueError, match="time between visits"):
            model.predict(build(table, scores=["MMSE"]))
    assert len(model.predict(conform(build(table, scores=["MMSE"], trust=["years"]), describe(cohort)))) == subjects
