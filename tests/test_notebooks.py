"""The experiments in the notebooks, as a reader changes them: a method is added, or rigged, and the verdicts follow."""

from dataclasses import replace

import nbformat
import numpy as np
import pandas as pd
import pytest

import galenb
from galenb.datasets.toy import miniature
from galenb.home import NOTEBOOKS
from galenb.report import outputs

pytestmark = pytest.mark.slow
FAST = {'    "SVR": make_pipeline(Rescale(), TunedSVR()),\n    "CNN": make_pipeline(Rescale(), ConvNet()),\n': ""}


@pytest.fixture
def run(monkeypatch):
    """Run a notebook's cells in this process, on a cohort, with some text replaced. Gives its variables and tables."""

    def run(number, study, edits=(), stop="no such words", **parameters):
        shown, scope = [], {}
        monkeypatch.setattr("galenb.report.page.open_cohort", lambda _: study)
        monkeypatch.setattr("galenb.report.page.display", lambda data, metadata=(), raw=True: shown.append(metadata))
        monkeypatch.setattr("galenb.report.page._encoded", lambda *_: "")
        cells = [cell for cell in nbformat.read(next(NOTEBOOKS.glob(f"{number}_*")), 4).cells if "outputs" in cell]
        for old, new in dict(edits).items():
            (cell,) = [cell for cell in cells if old in cell.source]
            cell.source = cell.source.replace(old, new)
        for cell in cells:
            if stop in cell.source:
                break
            exec(cell.source, scope)
            if "parameters" in cell.metadata.get("tags", []):
                assert parameters.keys() <= scope.keys()
                scope |= parameters
        items = outputs.carried({"cells": [{"outputs": [{"metadata": one} for one in shown]}]}, "table")
        return scope, {name: outputs.unpack(item) for name, item in items.items()}

    return run


@pytest.fixture(scope="module")
def small(simulated):
    cohort = miniature(simulated, n_subjects=80, width=8)
    return replace(cohort, scores=cohort.scores[["ADAS"]])


def verdict_on(tables, words):
    table = tables["verdicts"]
    return set(table.verdict[table.claim.str.contains(words, regex=False)])


def test_one_line_puts_a_transformer_into_table_1_and_the_verdicts_follow_the_methods(run, small):
    past_score = "FunctionTransformer(lambda c: c.earliest(c.scores).to_numpy())"  # it tells the last one exactly
    edits = FAST | {
        "import StandardScaler": "import FunctionTransformer, StandardScaler",
        "representations = {\n": 'representations = {\n    "mine": make_pipeline(galenb.Baseline(), PCA(1)),\n',
        '"GALE": galenb.GALE(length)': f'"GALE": {past_score}',
    }
    steady = replace(small, scores=small.scores.groupby(small.owner).transform("mean"))
    _, tables = run("05", steady, edits, r=4, visits="last", search_subjects=10)
    table = tables["table1 last"].set_index("representation")["leak-free ridge"]
    assert table.index.tolist() == ["mine", "original", "PCA", "GALE", "Trajectory", "mean"] and table.is_unique
    assert verdict_on(tables, "GALE beats") == {"held"} and verdict_on(tables, "beats GALE") == {"did not hold"}


def test_figure1_has_seven_combinations_and_draws_its_table(run, small):
    scope, tables = run("06", small, FAST, r=5, subjects=40)
    assert tables["figure1"].modalities.nunique() == 7 and tables["figure1"].ADAS.notna().all()
    cell = scope["gale"].query("modalities == 'VBM' and protocol == 'paper' and regressor == 'ridge'")
    assert scope["draw"].modalities(scope["gale"]).axes[0].texts[0].get_text() == f"{cell.relative.mean():.0f}"


@pytest.mark.parametrize(("factor", "expected"), [(0.3, "held"), (3, "did not hold")])
def test_figure1s_verdict_follows_its_errors(run, small, factor, expected):
    rigged = f"errors.loc[errors.modalities == everything, 'relative'] *= {factor}\ngale = errors["
    _, tables = run("06", small.only(["VBM", "FS"]), FAST | {"gale = errors[": rigged}, r=3)
    assert verdict_on(tables, "all modalities") == {expected}


@pytest.mark.parametrize(("boost", "expected"), [(9, "held"), (-9, "did not hold")])
def test_figure2_weights_are_w0s_row_lengths(run, simulated, boost, expected):
    cohort = simulated.only(["VBM"]).sample(40)
    edits = {
        "paint(own.set_index(": "None and paint(own.set_index(",
        "(X @ W0 @ W0.T).std(axis=0)": f"X[0] / 99 + {boost} * sample.features.columns.str.contains('^Hippoc|Amygd')",
    }
    _, tables = run("07", cohort, edits, r=4)
    W0 = galenb.GALE(4).fit(galenb.ICVAdjuster().fit_transform(cohort)).components_
    np.testing.assert_allclose(tables["weights"].weight, np.linalg.norm(W0, axis=0), atol=1e-6)
    assert verdict_on(tables, "ten heaviest regions (VBM; GALE, by variance)") == {expected}


@pytest.mark.parametrize(("lead", "expected"), [("Hippocampus", "held"), ("Fusiform", "did not hold")])
def test_table_1s_verdict_follows_the_features(run, simulated, lead, expected):
    rigged = f"data.X[['{lead}', 'Entorhinal']] = np.c_[data.y, -data.y].astype(float)\npage.table(table1(data)"
    _, tables = run("08", simulated, {"page.table(table1(data)": rigged})
    assert verdict_on(tables, "entorhinal volume rank first") == {expected}
    assert tables["table1"].set_index("feature").loc[lead, "AD vs NC paper"][:2] in ("1 ", "2 ")


def rigged(right):
    """Edits after which DIML, alone, is always right or always wrong."""
    hit = f"100.0 * ((counts.true == counts.called) == {right})"
    line = f"for rule in ('share', 'corrected'): counts.loc[counts.method == 'DIML', rule] = {hit}"
    return {"\nright = counts[": f"\n{line}\nright = counts[", "make_pipeline(galenb.LMNN(), Vote(5))": "Vote(3)"}


@pytest.mark.parametrize(("right", "expected"), [(True, "held"), (False, "did not hold")])
def test_the_cobweb_draws_each_error_and_its_verdicts_follow_the_counts(run, simulated, right, expected):
    scope, tables = run("10", simulated[:150], rigged(right))
    assert verdict_on(tables, "DIML beats") == verdict_on(tables, "inside the chance polygon") == {expected}
    knn, chance = scope["cobweb"](scope["counts"], ["kNN"]).axes[0].lines
    np.testing.assert_allclose(chance.get_ydata(), np.full(7, 100 / 3))
    accuracy = tables["accuracy"].set_index(["protocol", "method"]).loc[("paper", "kNN"), "own rule accuracy"]
    assert 100 - knn.get_ydata()[:6].sum() / 3 == pytest.approx(accuracy)


def test_one_line_puts_a_classifier_into_table_2_whose_measures_are_right(run, simulated):
    edits = rigged(False) | {
        "import DummyClassifier": "import DummyClassifier\nfrom sklearn.svm import SVC",
        "classifiers = {\n": 'classifiers = {\n    "mine": SVC(),\n',
    }
    scope, tables = run("09", simulated[:150], edits)
    mine = tables["AD vs NC"].query("method == 'mine'")
    assert len(mine) == 6 and (mine["balanced accuracy"] > 60).all()
    assert verdict_on(tables, "DIML beats") == {"did not hold"} and verdict_on(tables, "Stager beats") == {"held"}

    counts = pd.DataFrame({"true": ["NC", "NC", "AD", "AD"], "called": ["NC", "AD"] * 2, "count": [9, 1, 2, 3]})
    counts = counts.assign(share=[90, 10, 40, 60], corrected=0, protocol="paper", features="all", method="DIML", fold=0)
    expected = {"balanced accuracy": 75, "SEN": 60, "SPE": 90, "PPV": 75, "NPV": 900 / 11}
    assert scope["measures"](counts, "NC", "AD").iloc[0][list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("number", ["09", "10"])
def test_shuffled_labels_stay_at_chance_only_when_leak_free(run, simulated, number):
    stop = {"data = select(study, label)": "raise StopIteration(evaluate)"}
    with pytest.raises(StopIteration) as stopped:
        run(number, simulated, stop)
    evaluate = stopped.value.value
    names = evaluate.__globals__
    rng = np.random.default_rng(0)
    y, X = rng.permutation(120) % 2, pd.DataFrame(rng.normal(size=(120, 600)))
    task = replace(names["select"](simulated), X=X, y=y, severity=y + rng.normal(size=120), stages=("NC", "AD"))
    accuracy = {}
    for protocol in ("paper", "leak-free"):
        counts = evaluate(task, protocol, names["Strongest"](4), {"Stager": galenb.Stager(trust="*")})
        accuracy[protocol] = counts.share[counts.true == counts.called].mean()
    assert accuracy["leak-free"] < 50 + 2.5 * 50 / np.sqrt(120) < accuracy["paper"]


def results(errors):
    """Twenty subjects, on whom each method errs by a constant."""
    facts = {"inputs": "markers", "row": range(20), "observed": 0.0}
    return pd.concat(
        [pd.DataFrame({**facts, "method": k, "forecast": e}) for k, e in errors.items()], ignore_index=True
    )


def test_pooled_gains_worked_by_hand(run, small):
    scope, _ = run("11", small, stop="forecasts = gather(", also="")
    tables = {
        "a": results({"GALE": 4.0, "last visit": 1.0, "Trajectory": 0.1, "Forecaster": 1.0}),
        "b": results({"GALE": 1.0, "last visit": 3.0, "Trajectory": 0.1, "Forecaster": 1.21}),
    }
    gains = scope["forecast_gains"](tables).set_index(["rival", "cohort"]).gain
    assert [gains["GALE", "all"], gains["best control", "all"], gains["best control", "b"]] == pytest.approx(
        [45, -10, -21]
    )

    table = results({"GALE": np.random.default_rng(0).normal(size=20), "Forecaster": 1.0})
    once, twice = (scope["forecast_gains"](dict.fromkeys(names, table)).iloc[-1] for names in ("a", "ab"))
    assert once.low < once.high and (twice.low, twice.high) == pytest.approx((once.low, once.high))  # the same people

    def staging(diml, forest):
        gap = np.array([0, diml, forest])
        columns = {"gap": gap, "gap_low": gap - 0.01, "gap_high": gap + 0.01}
        return pd.DataFrame({"measure": "balanced accuracy", "method": ["Stager", "DIML", "forest"], **columns})

    gains = scope["staging_gains"]({"a": staging(-0.1, 0.03), "b": staging(-0.04, -0.05)}).query("cohort == 'all'")
    np.testing.assert_allclose(gains[["gain", "low", "high"]], [[7, 6, 8], [1, 0, 2], [0.5, -0.5, 1.5]])


@pytest.mark.parametrize(
    ("number", "parameters", "table", "words"),
    [
        ("03", {"gamma1": 0.3, "gamma2": 1, "gamma3": 0}, "proximal", "(0.3, 1, 0)"),
        ("04", {"k": 10}, "neighbours", "10"),
    ],
)
def test_a_lesson_runs_with_other_parameters(run, small, number, parameters, table, words):
    _, tables = run(number, small, stop="def compare_neighbours" if number == "04" else "terms = [", **parameters)
    assert words in tables[table].attrs["caption"]
