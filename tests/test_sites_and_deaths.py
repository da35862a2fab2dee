"""The keys `site`, `death` and `onset`, through a DataFrame and through a study file."""

import numpy as np
import pandas as pd
import pytest

import galenb
from galenb import Cohort
from galenb.home import DATA

NAN = np.nan
KEYS = {"subject": "id", "time": "months", "scores": ["MMSE"]}


def visits(**columns):
    """Three subjects. The first has their baseline at month 6, so a death must be counted from there."""
    table = {"id": list("aaabbc"), "months": [6, 18, 30, 0, 12, 0], "MMSE": [29, 28, 26, 25, 24, 30]}
    return pd.DataFrame(table | columns)


def study(folder, *entries, heading=""):
    """Read a study of these (table, keys) pairs."""
    lines = [heading]
    for k, (table, keys) in enumerate(entries):
        table.to_csv(folder / f"t{k}.csv", index=False)
        lines += ["[[tables]]", f'path = "t{k}.csv"', *(f"{key} = {value!r}" for key, value in keys.items())]
    (folder / "study.toml").write_text("\n".join(lines))
    return galenb.read_cohort(folder / "study.toml")


@pytest.fixture(params=["frame", "file"])
def read(request, tmp_path):
    def read(table, **keys):
        if request.param == "frame":
            return Cohort.from_frame(table, **KEYS | keys)
        heading = f"stages = {keys.pop('stages', [])}"
        return study(tmp_path, (table, KEYS | keys), heading=heading)

    return read


def deaths(cohort):
    return pytest.approx(cohort.death[cohort.first].tolist(), nan_ok=True, abs=0.003)


DATES = ["2010-01-01", "2011-01-01", "2012-01-01", "2010-06-01", "2011-06-01", "2013-01-01"]


@pytest.mark.parametrize(
    ("time", "times", "name", "death"),
    [
        ("months", [6, 18, 30, 0, 12, 0], "died", 42),
        ("months", [6, 18, 30, 0, 12, 0], "years_to_death", 3.5),
        ("age", [70, 71, 72, 80, 81, 60], "age_at_death", 73),
        ("time", [0.5, 1.4, 2.5, 0, 1, 0], "died", 3.5),
        ("code", ["m06", "m18", "m30", "bl", "m12", "bl"], "died", "m42"),
        ("seen", DATES, "died", "2013-01-01"),
    ],
)
def test_a_death_is_read_in_the_terms_of_the_visits(read, time, times, name, death):
    cohort = read(visits(**{time: times, name: [None, death, None, None, None, None]}), time=time, death=name)
    assert cohort.death.tolist() == pytest.approx([3, 3, 3, NAN, NAN, NAN], nan_ok=True, abs=0.003)
    assert cohort.about.deaths and cohort.summary()["deaths"] == 1


@pytest.mark.parametrize(
    ("died", "message"),
    [
        ([0, 0, 1, 0, 0, 0], "a flag"),
        ([None, None, None, None, None, 1], "a flag"),
        ([2, 2, 2, 1, 1, 2], "a flag"),
        (["No", "no", "Yes", "no", None, "no"], "a flag"),
        ([True, True, True, False, False, False], "a flag"),
        ([20, None, None, None, None, None], r"20 at row [02]: a death before a visit.* row [24]"),
        ([40, None, 41, None, None, None], r"Row [02].* and row [24].* two different times"),
        ([40, 40, 40, "alive", "alive", None], "'alive' at row .*missing"),
        ([None, None, 900, None, None, None], "over 50 years"),
        ([None, None, "2020-01-31", None, None, None], "a date, but none"),
    ],
)
def test_a_death_that_cannot_be_right_is_refused_with_its_cause(read, died, message):
    with pytest.raises(ValueError, match=message):
        read(visits(died=died), death="died")


def test_an_age_or_a_number_is_not_read_on_another_clock(read):
    with pytest.raises(ValueError, match="seems to hold ages"):
        read(visits(DTHAGE=[85, 85, 85, None, None, None]), death="DTHAGE")
    with pytest.raises(ValueError, match="timed by dates"):
        read(visits(seen=DATES, days=[900, 900, 900, None, None, None]), time="seen", death="days")


def test_no_deaths_differs_from_no_record_of_them(read):
    none_died, unrecorded = read(visits(died=None), death="died"), read(visits())
    assert (none_died.about.deaths, unrecorded.about.deaths) == (True, False)
    assert none_died.summary()["deaths"] == 0 and "deaths" not in unrecorded.summary()


def test_a_column_that_gives_everyone_an_end_is_warned_of(read):
    table = pd.DataFrame({"id": range(20), "months": 0, "MMSE": 25, "end": np.arange(20) + 30})
    with pytest.warns(UserWarning, match="Every subject has a time of death"):
        read(table, death="end")


def test_a_table_with_no_time_gives_sites_and_deaths(tmp_path):
    people = pd.DataFrame({"id": ["c", "a", "stranger"], "centre": [2, 1, 3], "died": [None, 42, -5]})
    keys = {"subject": "id", "site": "centre", "death": "died"}
    cohort = study(tmp_path, (people, keys), (visits(), KEYS))
    assert deaths(cohort) == [3, NAN, NAN] and cohort.sites.tolist() == ["1", None, "2"]
    with pytest.raises(ValueError, match=r"Row 3 of t0.csv and row 2 of t1.csv"):
        study(tmp_path, (people, keys), (visits(died=[50, *[None] * 5]), KEYS | {"death": "died"}))
    with pytest.raises(ValueError, match=r"t0.csv: .*at row 3: a death before a visit.* row 4 of t1.csv"):
        study(tmp_path, (people.replace(42, 20), keys), (visits(), KEYS))


def test_a_date_of_death_is_placed_by_the_dates_of_coded_visits(tmp_path):
    people = pd.DataFrame({"id": ["a"], "died": ["2012-07-01"]})  # half a year after the visit of month 30
    cohort = study(
        tmp_path, (visits(seen=DATES), KEYS | {"date": "seen"}), (people, {"subject": "id", "death": "died"})
    )
    assert deaths(cohort) == [2.5, NAN, NAN]


def test_a_history_that_is_cut_does_not_know_of_the_death(read):
    cohort = read(visits(died=[42, 42, 42, None, None, 6]), death="died")
    assert deaths(cohort[[2, 0]]) == [0.5, 3]
    assert deaths(cohort.until(cohort.first)) == [NAN, NAN, 0.5]
    assert np.isnan(cohort.hold_out("MMSE")[0].death).all()


def test_sites_are_labels_and_may_be_covariates_too(read):
    cohort = read(visits(centre=[None, "Oslo", "Bergen", "OSLO ", "Oslo", None]), site="centre")
    assert cohort.site.tolist() == [None, "Oslo", "Bergen", "Oslo", "Oslo", None]
    assert cohort.sites.tolist() == ["Oslo", "Oslo", None] and cohort.covariates.columns.empty
    numbered = read(visits(centre=[1, 1, None, 2, 2, 10]), site="centre", covariates=["centre"])
    assert numbered.sites.tolist() == numbered.covariates["centre"][numbered.first].tolist() == ["1", "2", "10"]


def test_no_pattern_takes_a_site_or_a_death_for_an_input(read):
    table = visits(x_age=70, x_site=1, x_death=[42, *[None] * 5])
    assert list(read(table, covariates=["x_*"], site="x_site", death="x_death").covariates) == ["x_age"]


def test_sites_and_deaths_are_exported_and_fingerprinted(read):
    keys = {"site": "site", "death": "died", "covariates": ["site"]}
    table = visits(site=list("xxxyyy"), died=[None, None, None, 12, 12, None])  # one year, which looks like a flag
    cohort = read(table, **keys)
    exported, layout = cohort.export()
    assert Cohort.from_frame(exported, **layout).fingerprint == cohort.fingerprint
    assert cohort.to_frame()[["site", "death"]].iloc[3].tolist() == ["y", 1]
    assert read(table.replace({"died": {12: 13}}), **keys).fingerprint != cohort.fingerprint
    assert read(table, site="site").fingerprint != read(table.replace("y", "z"), site="site").fingerprint


def test_an_onset_turns_ever_ill_into_the_diagnosis_at_each_visit(read):
    table = visits(ever=["ill"] * 3 + ["well"] * 3, since=[18, 18, 18, 0, 0, None])
    cohort = read(table, diagnosis="ever", onset="since", stages=["well", "ill"])
    assert cohort.diagnosis.tolist() == ["well", "ill", "ill", "well", None, "well"]
    with pytest.raises(ValueError, match="two `stages`"):
        read(table, diagnosis="ever", onset="since")


def test_the_made_up_study_has_sites_and_deaths():
    cohort = galenb.read_cohort(DATA / "example" / "study.toml")
    died = pd.read_csv(DATA / "example" / "DEATHS_made_up.csv", index_col="RID", parse_dates=["DEATH_DATE"])
    merge = pd.read_csv(DATA / "example" / "ADNIMERGE_made_up.csv", parse_dates=["EXAMDATE"]).groupby("RID")
    ids = cohort.subjects.astype(int)
    survival = (died["DEATH_DATE"] - merge["EXAMDATE"].max()).dt.days / 365.25
    np.testing.assert_allclose((cohort.death - cohort.time)[cohort.last], survival[ids])
    assert cohort.sites.tolist() == merge["SITE"].first()[ids].astype(str).tolist()
    assert len(set(cohort.sites)) > 2 and len(died) >= 5
