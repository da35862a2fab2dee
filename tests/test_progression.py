"""Progression and its judging, against simulated hazards whose truth is known and against statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad_vec
from scipy.optimize import approx_fprime
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from statsmodels.duration.survfunc import CumIncidenceRight

import galenb
from galenb import Cohort, NotApplicable, Progression
from galenb.experiments import survival
from galenb.experiments.stage_benchmark import progression_benchmark
from galenb.plots.risks import calibration
from galenb.study.risks import default_horizon, judged, risks
from galenb.trajectory import hazard, onset

SHAPE = 1.5


class World:
    """A Weibull onset and a constant hazard of death, which both grow with x. Visits go on for eight years."""

    def __init__(self, n=3000, leaving=0.0, dying=0.0, wait=1.0, frail_leave=0.0, registry=False, seed=0):
        rng = np.random.default_rng(seed)
        self.x = x = rng.normal(size=n)
        self.onset_rate, self.death_rate = 0.04 * np.exp(0.8 * x), dying * np.exp(0.4 * x)
        self.onset = (rng.exponential(size=n) / self.onset_rate) ** (1 / SHAPE)
        self.death = rng.exponential(size=n) / self.death_rate if dying else np.full(n, np.inf)
        self.left = rng.exponential(size=n) / leaving / np.exp(frail_leave * x) if leaving else np.full(n, np.inf)

        times = np.arange(0, 8 + wait / 2, wait) + wait * rng.uniform(-0.2, 0.2, (n, round(8 / wait) + 1))
        times[:, 0] = 0
        who, visit = np.nonzero(times < np.minimum(self.death, self.left)[:, None])
        years = times[who, visit]
        recorded = self.death < (8 if registry else np.minimum(self.left, 8))
        table = pd.DataFrame({"id": who, "years": years, "x": x[who], "noise": rng.normal(size=len(who))})
        table["dx"] = np.where(years >= self.onset[who], "AD", "NC")
        cohort = Cohort.from_frame(
            table, subject="id", time="years", modalities={"m": ["noise"]}, covariates=["x"], diagnosis="dx"
        )
        assert cohort.subjects.tolist() == list(range(n))
        self.cohort = replace(cohort, death=np.where(recorded, self.death, np.nan)[cohort.owner])
        self.baseline = self.cohort.until(cohort.first)

    def truth(self, horizon, start=0.0):
        """The risk of an onset before death, for someone who is alive and well at `start`."""

        def density(t):
            gathered = self.onset_rate * (t**SHAPE - start**SHAPE) + self.death_rate * (t - start)
            return self.onset_rate * SHAPE * t ** (SHAPE - 1) * np.exp(-gathered)

        return quad_vec(density, start, start + horizon, epsrel=1e-5)[0]

    def table(self, risk, horizon):
        return pd.DataFrame({"subject": self.cohort.subjects, "from": "baseline", "horizon": horizon, "risk": risk})


def by_hand(histories, deaths=()):
    rows = [(who, t, dx, t) for who, visits in histories.items() for t, dx in visits.items()]
    table = pd.DataFrame(rows, columns=["id", "t", "dx", "x"])
    cohort = Cohort.from_frame(table, subject="id", time="t", modalities={"m": ["x"]}, diagnosis="dx")
    return replace(cohort, death=pd.Series(cohort.subjects).map(dict(deaths)).to_numpy(float)[cohort.owner])


@pytest.fixture(scope="module")
def oasis():
    return galenb.load("oasis2")


WORLDS = {
    "heavy dropout": {"leaving": 0.25},
    "the frail leave first": {"leaving": 0.15, "frail_leave": 0.8},
    "rare visits": {"leaving": 0.1, "wait": 4.0},
    "deaths": {"leaving": 0.1, "dying": 0.12},
    "deaths from a registry": {"leaving": 0.1, "dying": 0.12, "registry": True},
}


@pytest.mark.parametrize("name", WORLDS)
def test_risks_and_the_observed_risk_are_the_true_ones(name):
    world = World(**WORLDS[name])
    model = Progression("AD").fit(world.cohort)
    for horizon in (2.0, 5.0):
        truth = world.truth(horizon)
        assert np.abs(model.predict_risk(world.baseline, horizon) - truth).mean() < 0.025
    outcomes = survival.outcomes(world.cohort, "AD", 5.0)
    assert survival.observed_risk(outcomes) == pytest.approx(truth.mean(), abs=0.03)
    assert outcomes.weight.sum() == pytest.approx(len(outcomes))


def test_a_risk_counts_from_the_last_visit():
    world = World(leaving=0.1)
    history = world.cohort.until(world.cohort.first + 2)
    model = Progression().fit(world.cohort)
    well = model.at_risk(history) & (history.n_visits == 3)
    assert np.abs(model.predict_risk(history, 3.0) - world.truth(3.0, start=2.0))[well].mean() < 0.03


def test_without_deaths_the_risk_is_that_of_someone_who_lives():
    world = World(dying=0.12)
    unrecorded = replace(world.cohort, death=np.full(len(world.cohort.time), np.nan))
    risk = Progression().fit(unrecorded).predict_risk(world.baseline, 5.0)
    assert np.abs(risk + np.expm1(-world.onset_rate * 5**SHAPE)).mean() < 0.025
    assert risk.mean() > world.truth(5.0).mean() + 0.05


def test_with_frequent_visits_both_agree_with_statsmodels_cumulative_incidence():
    world = World(1500, leaving=0.1, dying=0.12, wait=0.25)
    ends = np.column_stack([np.minimum(world.left, 8), world.onset, world.death])
    theirs = CumIncidenceRight(ends.min(axis=1), ends.argmin(axis=1))
    model = Progression().fit(world.cohort)
    for horizon in (2.0, 5.0):
        expected = theirs.cinc[0][theirs.times <= horizon][-1]
        observed = survival.observed_risk(survival.outcomes(world.cohort, None, horizon))
        assert observed == pytest.approx(expected, abs=0.01)
        assert model.predict_risk(world.baseline, horizon).mean() == pytest.approx(expected, abs=0.02)


def test_the_measures_are_those_that_a_full_follow_up_would_give():
    world = World(leaving=0.15, dying=0.08, frail_leave=0.5)
    risk, happened = world.truth(4.0), world.onset < np.minimum(world.death, 4)
    measures, groups = judged(world.table(risk, 4.0), world.cohort, "AD", 4.0)
    full = {
        "AUC": roc_auc_score(happened, risk),
        "Brier score": brier_score_loss(happened, risk),
        "Brier score of one risk for all": happened.var(),
        "observed risk": happened.mean(),
    }
    for name, value in full.items():
        assert measures.low[name] < value < measures.high[name] < measures.low[name] + 0.07, name
    assert np.abs(groups.predicted - groups.observed).max() < 0.07
    assert groups.subjects.sum() == measures.attrs["subjects"] == 3000
    assert calibration(groups).axes[0].lines[1].get_ydata().tolist() == groups.observed.tolist()

    _, halved = judged(world.table(risk / 2, 4.0), world.cohort, "AD", 4.0)
    assert (halved.predicted < halved.low).all()


def test_the_likelihoods_gradient():
    rng = np.random.default_rng(0)
    left = rng.uniform(size=30) * (rng.uniform(size=30) > 0.3)
    right = np.where(rng.uniform(size=30) > 0.5, left + 0.5, np.inf)
    rows = hazard.Rows(rng.normal(size=(30, 3)), np.arange(3), left, right, rng.uniform(size=30))
    at, penalty = rng.normal(0, 0.3, 4), np.arange(4.0)
    numeric = approx_fprime(at, lambda point: hazard._loss(point, rows, penalty)[0])
    np.testing.assert_allclose(hazard._loss(at, rows, penalty)[1], numeric, atol=1e-4)


def test_spells_worked_by_hand():
    histories = {  # years: stage
        "a skips a stage": {0: 0, 1: 0, 2: None, 3: 2},
        "b reverts": {0: 0, 1: 1, 2: 0},
        "c dies": {0: 1, 1: 1},
        "d dies long after leaving": {0: 0, 1: 0},
        "e progresses and dies": {0: 1, 1: 2},
        "f comes once": {0: 0},
    }
    cohort = by_hand(histories, {"c dies": 1.5, "d dies long after leaving": 9, "e progresses and dies": 1.5})
    never = np.inf
    well, found, died = onset.spells(cohort, None, cohort.first)
    assert well.tolist() == [1, 0, 1, 1, 0, 0]
    assert found.tolist() == [3, 1, never, never, 1, never]
    assert died.tolist() == [never, never, 1.5, never, never, never]
    assert onset.spells(cohort, 2, cohort.first).found.tolist() == [3, never, never, never, 1, never]
    assert np.ravel(onset.spells(cohort, None, cohort.first[:1] + 1)).tolist() == [0, 2, never]


def test_outcomes_worked_by_hand():
    cohort = by_hand(
        {
            "a progresses": {0: 0, 1: 1, 3: 1},
            "b leaves": {0: 1, 1: 1},
            "c progresses at an unknown time": {0: 0, 1: 0, 5: 1},
            "d is well long after": {0: 0, 5: 0},
            "e is in the last stage": {0: 2, 2: 2},
            "f has no baseline diagnosis": {0: None, 2: 1},
        }
    )
    table = survival.outcomes(cohort, None, 2)
    assert table["at risk"].tolist() == [True] * 4 + [False] * 2
    assert table.event.tolist() == pytest.approx([1, 0, 0.25, 0, 0, 0])
    assert table.weight.tolist() == pytest.approx([1, 0, 1.5, 1.5, 0, 0])  # c and d share b's weight
    with pytest.raises(NotApplicable, match=r"1 progressed within 2 years.*at least 5"):
        progression_benchmark(cohort, 2)
    with pytest.raises(NotApplicable, match=r"2 progressed.*at least 10"):
        Progression().fit(cohort)


def test_risks_rise_with_the_horizon_and_ignore_the_other_subjects_and_the_future(tmp_path):
    world = World(300, leaving=0.1, dying=0.12)
    model = Progression("AD").fit(world.cohort)
    horizons = [0, *np.geomspace(1e-4, 1e5, 60)]
    curves = np.array([model.predict_risk(world.baseline, horizon) for horizon in horizons])
    assert (curves[0] == 0).all() and (np.diff(curves, axis=0) >= -1e-15).all() and curves.max() < 1

    each = np.linspace(1, 5, 300)
    together = model.predict_risk(world.baseline, each)
    assert model.predict_risk(world.baseline[7], each[7]) == pytest.approx(together[7])
    doomed = replace(world.baseline, death=np.full(300, 0.1))
    np.testing.assert_array_equal(model.predict_risk(doomed, each), together)

    galenb.save_model(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(
        galenb.load_model(tmp_path / "model.npz").predict_risk(world.baseline, each), together
    )


def test_subjects_who_are_there_already_or_have_no_diagnosis(oasis):
    stage = oasis.diagnosis[oasis.last]
    to_mild, onwards = Progression("CDR 0.5").fit(oasis), Progression().fit(oasis)
    np.testing.assert_array_equal(to_mild.predict_risk(oasis, 2) == 1, stage != "CDR 0")
    np.testing.assert_array_equal(onwards.predict_risk(oasis, 2) == 0, stage == "CDR 1+")
    undiagnosed = replace(oasis, diagnosis=np.full(len(oasis.time), None))
    risk = onwards.predict_risk(undiagnosed, 2)
    assert ((risk > 0) & (risk < 1)).all()
    assert set(risks(onwards, undiagnosed, 2)["from"]) == {"last visit"}


def test_the_table_of_risks_holds_those_at_risk_and_any_part_of_it_can_be_judged():
    world = World(400, leaving=0.1, dying=0.1)
    cohort = world.cohort
    model = Progression().fit(cohort)
    table = risks(model, cohort, 3.0)
    first, last = (table[table["from"] == start] for start in ("baseline", "last visit"))
    np.testing.assert_allclose(first.risk, model.predict_risk(world.baseline, 3.0))
    waiting = (cohort.diagnosis == "NC") & np.isnan(cohort.death)
    assert last.subject.tolist() == cohort.subjects[waiting[cohort.last]].tolist()

    some = table[table.subject < 200].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(judged(some, cohort, None, 3.0)[0], judged(some, cohort[:200], None, 3.0)[0])
    with pytest.raises(NotApplicable, match=r"Of the 12 subjects.*at least 10"):
        judged(first[:12], cohort, None, 3.0)
    wrong = {"another horizon": table.assign(horizon=2), "two risks": pd.concat([table, table])}
    wrong |= {"not in this": table.assign(subject=table.subject + 1), "from 0 to 1": table.assign(risk=np.nan)}
    for message, rows in wrong.items():
        with pytest.raises(ValueError, match=message):
            judged(rows, cohort, None, 3.0)
    assert judged(table.assign(risk=0.2), cohort, None, 3.0)[1].subjects.tolist() == [400]


def test_the_default_horizon_is_one_that_was_followed(oasis):
    assert default_horizon(World(300).cohort) == 5
    assert default_horizon(World(300, leaving=0.25).cohort) == 2
    with pytest.raises(NotApplicable, match="later diagnosis"):
        default_horizon(oasis.until(oasis.first))


def test_bad_input_is_named(oasis):
    for to, message in {"CDR 7": "one of the stages", "CDR 0": "healthiest"}.items():
        with pytest.raises(ValueError, match=message) as error:
            Progression(to).fit(oasis)
        assert not isinstance(error.value, NotApplicable)
    with pytest.raises(NotApplicable, match="stages"):
        Progression().fit(replace(oasis, about=replace(oasis.about, stages=())))
    with pytest.raises(NotApplicable, match="0 progressed"):
        Progression().fit(oasis.until(oasis.first))
    with pytest.raises(ValueError, match="horizon"):
        Progression().fit(oasis).predict_risk(oasis, -1)


@pytest.mark.slow
def test_the_benchmark_runs_progression_beside_classifiers_and_keeps_the_censored():
    world = World(300, leaving=0.2)
    table = progression_benchmark(world.cohort, 4.0, methods={"mine": GaussianNB()})
    values = table.pivot(index="method", columns="measure", values="value")
    assert set(table.subjects) == {300}
    assert values.AUC["Progression"] == pytest.approx(roc_auc_score(world.onset < 4, world.x), abs=0.07)
    assert values.AUC["mine"] > 0.6
    assert values.loc["chance", ["AUC", "balanced accuracy"]].tolist() == pytest.approx([0.5, 0.5])
