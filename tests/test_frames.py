"""Cohort.from_frame, and the times that it reads."""

import numpy as np
import pandas as pd
import pytest

from galenb import Cohort
from galenb.intake.times import to_years


def visits(**columns):
    return pd.DataFrame({"id": ["b", "a", "a", "b"], "t": [1, 2, 0, 4], "x": [1.0, 2.0, 3.0, 4.0]} | columns)


def build(table, **keys):
    return Cohort.from_frame(table, **{"subject": "id", "time": "t", "modalities": {"M": ["x"]}} | keys)


def test_visits_are_sorted_and_timed_from_each_baseline():
    frame = build(visits(), time_unit="months").to_frame()
    assert frame["subject"].tolist() == ["a", "a", "b", "b"]
    assert frame["x"].tolist() == [3, 2, 1, 4]
    np.testing.assert_allclose(frame["time"], [0, 2 / 12, 0, 3 / 12])


def test_names_in_numpys_type_of_text_become_plain_ones():
    table = visits(y=[4.0, 2, 3, 1], S=[1.0, 3, 2, 4], age=[70.0, 60, 60, 70])
    table.columns = pd.Index(map(np.str_, table.columns), dtype=object)
    cohort = build(table, modalities={"M": [np.str_("x"), "y*"]}, scores=np.array(["S"]), covariates=np.str_("age"))
    names = [*cohort.features, *cohort.modalities["M"], *cohort.scores, *cohort.covariates]
    assert names == ["x", "y", "x", "y", "S", "age"] and {type(name) for name in names} == {str}


@pytest.mark.parametrize("seed", range(3))
def test_row_order_changes_nothing(seed):
    table = visits(dx=["AD", "MCI", "NC", "AD"], sex=list("FMMF"))
    keys = {"diagnosis": "dx", "covariates": ["sex"]}
    assert build(table.sample(frac=1, random_state=seed), **keys).fingerprint == build(table, **keys).fingerprint


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (visits(t=[1, 2, 2, 4]), {}, r"Repeated visit: rows \[1, 2\]"),
        (visits(t=["bl", "m6", "m06", "m12"]), {}, "Repeated visit"),
        (visits(MMSE=1), {"scores": ["MMES"]}, "no column 'MMES'. Did you mean 'MMSE'"),
        (visits(x=[1, "high", 3, 4]), {}, "'x' has 'high' at row 1: not a number"),
        (visits(x=[1, 2, np.inf, 4]), {}, "'x' has inf at row 2, an infinite value"),
        (visits(t=[1, 2, np.inf, 4]), {}, "'inf' at row 2, which is not a finite number"),
        (visits(t=[1, 2, None, 4]), {}, "'t' has no value at row 2"),
        (visits(id=[7, "7", 8, 8]), {}, "could be one subject or two"),
        (visits(), {"time_unit": "fortnights"}, "time_unit"),
        (visits(), {"scores": ["x"]}, "more than once"),
        (visits()[:0], {}, "no visits"),
    ],
)
def test_bad_tables_name_the_cause(table, keys, message):
    with pytest.raises(ValueError, match=message):
        build(table, **keys)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT10:30:00+02:00", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y", "%m/%d/%Y 1:05 PM"),
    ],
)
def test_dates_in_any_one_spelling(spelling):
    dates = pd.Series(pd.to_datetime(["2019-01-31", "2020-03-02"]))
    years, dated = to_years(dates.dt.strftime(spelling))
    assert dated
    np.testing.assert_allclose(years, to_years(dates)[0])
    np.testing.assert_allclose(np.diff(years), 396 / 365.25)


@pytest.mark.parametrize(
    ("times", "unit", "expected"),
    [
        (["bl", "m06", " M6", "ses-M018", "m0"], "years", [0, 0.5, 0.5, 1.5, 0]),
        (["0", " 6.0", 18], "months", [0, 0.5, 1.5]),
        (pd.to_timedelta([0, 730.5], unit="D"), "years", [0, 2]),
    ],
)
def test_elapsed_times(times, unit, expected):
    years, dated = to_years(pd.Series(times), unit)
    assert not dated
    np.testing.assert_allclose(years, expected)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "03/04/2024"], "could be swapped"),
        (["13/02/2024", "03.04.2024"], "'03.04.2024' at row 1: the day and month could be swapped"),
        (["13/02/2024", "02/14/2024"], "not in the order of the other dates"),
        (["2024-03-04", "13/02/2024"], "among dates in another spelling"),
        (["2023-02-30"], "not a date"),
        (["bl", "y1"], "'y1' at row 1"),
        (["bl", "v06"], "'v06' at row 1"),
        (["bl", "6"], "mixes a visit code"),
        ([0, 457], "Set time_unit"),
        ([40193, 40200], "serial numbers"),
    ],
)
def test_times_that_would_need_a_guess(times, message):
    with pytest.raises(ValueError, match=message):
        to_years(pd.Series(times), "years")


def test_date_order_settles_it():
    dates = pd.Series(["01/02/2024", "01/03/2024"])
    assert [round(np.ptp(to_years(dates, date_order=order)[0]) * 365.25) for order in ("dmy", "mdy")] == [29, 1]
