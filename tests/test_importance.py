"""Held-out importance: what is swapped, which markers go together, and what the intervals hold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import galenb
from galenb import Cohort
from galenb.datasets.atlases import paint
from galenb.experiments import survival
from galenb.experiments.folds import held_out
from galenb.plots import importance as draw
from galenb.plots.enrichment import brains
from galenb.study import groups, swaps
from galenb.study.importance import COLUMNS, by_marker, importance
from galenb.study.models import fit_predictors

VISITS = 3


def world(n=120, n_noise=4, copies=(), seed=0):
    """A score that "cause" drives, beside markers of noise, and `copies` of the cause with these errors."""
    rng = np.random.default_rng(seed)
    owner, years = np.repeat(np.arange(n), VISITS), np.tile(np.arange(VISITS), n)

    def marker():
        return rng.normal(size=n)[owner] + 0.2 * rng.normal(size=len(owner))

    markers = {"cause": marker()} | {f"noise{k}": marker() for k in range(n_noise)}
    markers |= {f"copy{k}": markers["cause"] + error * marker() for k, error in enumerate(copies)}
    score = 2 * markers["cause"] * years + rng.normal(size=len(owner))
    table = pd.DataFrame({"id": owner, "years": years, "score": score} | markers)
    table["dx"] = np.where(markers["cause"] + 0.5 * marker() + 0.5 * years > 1, "ill", "well")
    layout = {"subject": "id", "time": "years", "scores": ["score"], "diagnosis": "dx", "stages": ["well", "ill"]}
    return Cohort.from_frame(table, modalities={"lab": list(markers)}, **layout)


def with_only(*kinds, cohort, test, scores=("score",)):
    """One fit, with only these kinds of model."""
    models = fit_predictors(cohort[~test], list(scores) if "forecasters" in kinds else [])
    if "progression" in kinds:
        models["progression"] = galenb.Progression().fit(models["adjuster"].transform(cohort[~test]))
    return {kind: models[kind] for kind in ("adjuster", *kinds)}, test


def half(cohort):
    return np.arange(len(cohort)) % 2 == 0


class Echo:
    """A forecaster whose errors can be worked out on paper: it gives one marker's latest value."""

    score = "score"

    def predict(self, history, horizon):
        return history.features["cause"].to_numpy()[history.last]


def echoed(n, seed):
    """The score is the cause, of variance 1, plus noise of variance 1. A stranger's cause triples the squared error."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.repeat(np.arange(n), 2), "years": np.tile([0, 1], n)})
    table["cause"] = np.repeat(rng.normal(size=n), 2)
    table["unread"] = rng.normal(size=2 * n)
    table["score"] = table["cause"] + rng.normal(size=2 * n)
    cohort = Cohort.from_frame(
        table, subject="id", time="years", modalities={"lab": ["cause", "unread"]}, scores="score"
    )
    models = {"adjuster": galenb.ICVAdjuster().fit(cohort), "forecasters": {"score": Echo()}}
    return importance([(models, np.ones(n, bool))], cohort, None).set_index("name")


def test_the_intervals_hold_a_rise_that_is_known_on_paper():
    found = pd.DataFrame([echoed(300, seed).loc["cause"] for seed in range(40)])
    assert found["importance"].mean() == pytest.approx(200, rel=0.1)
    assert ((found["low"] < 200) & (found["high"] > 200)).mean() >= 0.85
    half_width = (found["high"] - found["low"]).mean() / 2
    assert half_width == pytest.approx(2 * found["importance"].std(), rel=0.35)
    assert echoed(30, 0).loc["unread", ["importance", "low", "high"]].tolist() == [0, 0, 0]


def test_a_whole_course_comes_from_one_other_subject_and_gaps_stay():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 7, 39)
    owner = np.repeat(np.arange(39), counts)
    visit = np.concatenate([np.arange(count) for count in counts])
    table = pd.DataFrame({"id": owner, "years": visit, "a": 1.0})
    cohort = Cohort.from_frame(table, subject="id", time="years", modalities={"lab": ["a"]})
    values = np.repeat((100.0 * owner + visit)[:, None], 2, axis=1)  # a value tells whose it is, and from which visit
    values[(visit > 0) & (rng.random(len(owner)) < 0.3), 0] = np.nan
    values[(visit > 0) & (rng.random(len(owner)) < 0.3), 1] = np.nan
    values[owner < 6] = np.nan  # two circles of subjects who never had these

    circle, swapped = swaps.swap(values, cohort, rng)
    assert (np.isnan(swapped) == np.isnan(values)).all()
    for subject in range(6, 39):
        courses = swapped[:, owner == subject]
        givers = [np.unique(course[~np.isnan(course)] // 100).item() for course in courses]
        assert len({subject, *givers}) == 1 + swaps.TURNS
        assert (circle[np.array(givers, int)] == circle[subject]).all()
        assert pd.Series(courses[0, :, 0]).dropna().is_monotonic_increasing


@pytest.mark.parametrize("copies", [(0, 0, 0), (0.3, 0.3, 0.3)])
def test_copies_do_not_hide_a_marker(copies):
    found = {}
    for name, cohort in {"alone": world(240), "copied": world(240, copies=copies)}.items():
        table = importance([with_only("stager", cohort=cohort, test=half(cohort))], cohort, None)
        found[name] = table[table["level"] == "marker"].iloc[0]
    assert found["copied"]["members"] == "cause, copy0, copy1, copy2"
    assert found["copied"]["low"] > 0
    assert found["copied"]["importance"] == pytest.approx(found["alone"]["importance"], rel=0.3)


def test_a_common_factor_does_not_make_one_group_of_everything():
    cohort = world(400, n_noise=20, copies=[0.2])
    shared = 1.2 * np.random.default_rng(1).normal(size=len(cohort))[cohort.owner]  # every pair correlates by 0.58
    found = groups.marker_groups(replace(cohort, features=cohort.features.add(shared, axis=0)))
    assert [group for group in found if len(group) > 1] == [["cause", "copy0"]]


@pytest.mark.parametrize("most_compared", [2000, 300])
def test_a_panel_of_snps_gives_few_groups_and_leaves_the_regions_apart(most_compared, monkeypatch):
    monkeypatch.setattr(groups, "MOST_COMPARED", most_compared)
    cohort = galenb.load("simulated", n_subjects=150)
    found = groups.marker_groups(cohort)
    assert len(found) <= groups.MOST_GROUPS
    assert sorted(marker for group in found for marker in group) == sorted(cohort.features)
    assert max(len(group) for group in found if "snp" not in group[0]) < 20


def test_noise_is_seldom_called_important_in_cross_validation():
    cohort = world(150, n_noise=60)
    fits = [with_only("stager", cohort=cohort, test=test) for test in held_out(len(cohort), 5)]
    table = importance(fits, cohort, None).set_index("name")
    noise = table.filter(like="noise", axis=0)
    assert len(noise) == 60
    above, below = (noise["low"] > 0).sum(), (noise["high"] < 0).sum()
    assert above <= stats.binom.ppf(0.99, 60, 0.025)  # as many as true 95% intervals could give by chance
    assert above + below <= stats.binom.ppf(0.99, 60, 0.05)
    assert table.loc["cause", "low"] > 0


@pytest.fixture(scope="module")
def simulated():
    cohort = galenb.load("simulated", n_subjects=300, n_snps=4)
    fit = with_only("forecasters", "stager", "progression", cohort=cohort, test=half(cohort), scores=["MMSE"])
    return cohort, importance([fit], cohort, 2.0)


def test_the_planted_regions_lead_and_each_task_has_its_own_inputs(simulated):
    cohort, table = simulated
    assert list(table) == COLUMNS
    by_region = by_marker(table, "stage")
    assert set(by_region.index) == set(cohort.features)
    assert set(by_region.nlargest(8).index) <= set(cohort.about.planted)
    names = table[table["level"] == "modality"].groupby("task")["name"].agg(set)
    assert names["stage"] == {"VBM", "FS", "SNP", "all markers", "covariates"}
    assert names["forecast of MMSE"] == names["stage"] | {"past scores and stage"}


def test_risks_are_judged_from_baseline_alone():
    cohort = world(300)
    fit = with_only("progression", cohort=cohort, test=half(cohort))
    table = importance([fit], cohort, 2.0)
    assert table[table["level"] == "marker"].iloc[0]["name"] == "cause"

    later = cohort.features.mul(np.where(cohort.time > 0, 1.01, 1), axis=0)
    pd.testing.assert_frame_equal(importance([fit], replace(cohort, features=later), 2.0), table)
    assert (survival.outcomes(cohort, None, 0.01)["fate"] != "progressed").all()
    assert importance([fit], cohort, 0.01).empty


def test_a_volume_that_only_follows_head_size_does_not_matter():
    table, layout = world(300, n_noise=1).export()
    head = np.random.default_rng(1).normal(1500, 150, 300).repeat(VISITS)
    table["icv"] = head
    table["cause"] = head * (1 + 0.01 * table["cause"])  # nearly all of its variance is head size
    measured = Cohort.from_frame(table, **layout | {"volumes": ["cause"]})
    found = []
    for cohort in (world(300, n_noise=1), measured):
        result = importance([with_only("stager", cohort=cohort, test=half(cohort))], cohort, None)
        found.append(by_marker(result, "stage")["cause"])
    assert found[1] == pytest.approx(found[0], rel=0.15)


def test_one_marker_no_markers_no_models_and_too_few_subjects():
    cohort = world(60, n_noise=0)
    fit = with_only("forecasters", cohort=cohort, test=half(cohort))
    assert set(importance([fit], cohort, 2.0)["name"]) == {"past scores and stage", "lab", "cause"}
    assert importance([(fit[0], np.arange(60) < 8)], cohort, 2.0).empty
    assert list(importance([with_only(cohort=cohort, test=half(cohort))], cohort, 2.0)) == COLUMNS

    bare = cohort.only([])
    table = importance([with_only("forecasters", cohort=bare, test=half(bare))], bare, 2.0)
    assert table["name"].tolist() == ["past scores and stage"]
    assert by_marker(table, "forecast of score").empty


def test_bad_input_is_named():
    cohort = world(60)
    models, test = with_only("stager", cohort=cohort, test=half(cohort))
    with pytest.raises(ValueError, match="boolean mask"):
        importance([(models, np.flatnonzero(test))], cohort, None)
    with pytest.raises(ValueError, match="overlap"):
        importance([(models, test), (models, test)], cohort, None)
    with pytest.raises(ValueError, match="units"):
        importance([(models, test)], replace(cohort, features=1000 * cohort.features), None)
    with pytest.raises(ValueError, match="no task 'stages'"):
        by_marker(importance([(models, test)], cohort, None), "stages")


def test_odd_names_survive_the_table_and_the_figures():
    table, layout = world(60, n_noise=0, copies=[0]).export()
    names = {"cause": 'tau, "total"', "copy0": r"$\nonsense$"}
    layout["modalities"] = {"$lab^$": list(names.values())}
    cohort = Cohort.from_frame(table.rename(columns=names), **layout)
    result = importance([with_only("stager", cohort=cohort, test=half(cohort))], cohort, None)
    assert list(by_marker(result, "stage").index) == list(names.values())
    draw.modalities(result).draw_without_rendering()
    draw.markers(result).draw_without_rendering()


def test_the_figures_show_the_tables_largest_rows(simulated):
    _, table = simulated
    stage = table[(table["task"] == "stage") & (table["level"] == "marker")]
    figure = draw.markers(table, most=5)
    (ax,) = [ax for ax in figure.axes if ax.get_title() == "stage"]
    dots = np.concatenate([line.get_xdata() for line in ax.lines if line.get_marker() == "o"])
    assert sorted(dots) == sorted(stage["importance"])[-5:]
    assert figure.get_figwidth() == draw.modalities(table).get_figwidth() == 7.5


@pytest.mark.parametrize(("value", "coloured"), [(-1.0, False), (0.0, False), (1e-12, True), (5.0, True)])
def test_the_brain_is_coloured_only_above_zero(value, coloured):
    _, image, _ = paint(pd.Series({"Hippocampus_L": value, "Insula_R": -2.0}))
    figure = brains({"stage": image}, from_zero=True)
    layers = [layer for ax in figure.axes for layer in ax.images if layer.get_cmap().name != "gray"]
    assert any(np.ma.count(layer.get_array()) for layer in layers) == coloured
