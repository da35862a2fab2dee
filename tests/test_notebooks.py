"""The experiments in the notebooks, as a reader changes them: a method is added, or rigged, and the verdicts follow."""

from dataclasses import replace

import nbformat
import numpy as np
import pandas as pd
import pytest

import galenb
from galenb.datasets.toy import miniature
from galenb.home import NOTEBOOKS
from galenb.metric.selection import Selection
from galenb.report import outputs

pytestmark = pytest.mark.slow
FAST = {'    "SVR": make_pipeline(Rescale(), TunedSVR()),\n    "CNN": make_pipeline(Rescale(), ConvNet()),\n': ""}


@pytest.fixture
def run(monkeypatch):
    """Run a notebook's cells in this process, on a cohort, with some text replaced. Gives its variables and tables."""

    def run(number, study, edits=(), stop="no such words", solutions=False, **parameters):
        shown, said, scope = [], [], {}

        def display(data, metadata=(), raw=True):
            shown.append(metadata)
            said.append(data.get("text/plain", ""))

        monkeypatch.setattr("galenb.report.page.open_cohort", lambda _: study)
        monkeypatch.setattr("galenb.report.page.display", display)
        monkeypatch.setattr("galenb.report.page._encoded", lambda *_: "")
        monkeypatch.setattr("galenb.report.sliders.display", lambda data, raw: None)
        cells = [cell for cell in nbformat.read(next(NOTEBOOKS.glob(f"{number}_*")), 4).cells if "outputs" in cell]
        cells = [cell for cell in cells if solutions or "solution" not in cell.metadata.get("tags", [])]
        for old, new in dict(edits).items():
            (cell,) = [cell for cell in cells if old in cell.source]
            cell.source = cell.source.replace(old, new)
        for cell in cells:
            if stop in cell.source:
                break
            exec(cell.source, scope)
            if "parameters" in cell.metadata.get("tags", []):
                assert parameters.keys() <= scope.keys()
                scope |= {"cohort": "one cohort", "others": ""} | parameters
        items = outputs.carried({"cells": [{"outputs": [{"metadata": one} for one in shown]}]}, "table")
        scope["said"] = " ".join(said)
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
        "representations = {\n": 'representations = {\n    "mine": make_pipeline(galenb.Baseline(), PCA(1)),\n',
        '"GALE": BestOf(candidates)': f'"GALE": {past_score}',
    }
    steady = replace(small, scores=small.scores.groupby(small.owner).transform("mean"))
    scope, tables = run("05", steady, edits, r=4, visits="last", search_subjects=10)
    table = tables["table1 last"].set_index("representation")["leak-free protocol, ridge"]
    assert table.index.tolist() == ["mine", "original", "PCA", "GALE", "Trajectory"] and table.is_unique
    assert tables["table1"].representation.tolist() == ["mine", "original", "GALE"]
    assert "features under 2 of 2 regressors" in scope["said"] and "tuned GALE beats tuned PCA by" in scope["said"]
    assert verdict_on(tables, ": tuned GALE beats") == {"held"}


def test_a_comparison_with_pca_that_cannot_fail_is_called_so(run, small):
    edits = FAST | {'"GALE": BestOf(candidates)': '"GALE": BestOf(pca_grid(lengths))'}
    _, tables = run("05", small, edits, r=4, visits="last", search_subjects=10)
    assert verdict_on(tables, "beats tuned PCA") == {"not testable"}


def test_figure1_has_seven_combinations_and_draws_its_table(run, small):
    scope, tables = run("06", small, FAST, r=5, subjects=40)
    assert tables["figure1"].modalities.nunique() == 7 and tables["figure1"].ADAS.notna().all()
    cell = scope["gale"].query("modalities == 'VBM' and regressor == 'ridge'")
    assert scope["draw"].modalities(scope["gale"]).axes[0].lines[0].get_xdata()[0] == pytest.approx(
        cell.relative.mean()
    )


@pytest.mark.parametrize(("factor", "expected"), [(0.3, "held"), (3, "did not hold")])
def test_figure1s_verdict_follows_its_errors(run, small, factor, expected):
    rigged = f"errors.loc[errors.modalities == 'VBM + FS', 'relative'] *= {factor}\ngale = errors["
    scope, tables = run("06", small.only(["VBM", "FS"]), FAST | {"gale = errors[": rigged}, r=3)
    assert verdict_on(tables, "all modalities") == {expected}
    assert f"using everything {'beats' if expected == 'held' else 'trails'}" in scope["said"]


@pytest.mark.parametrize(("boost", "expected"), [(9, "held"), (-9, "did not hold")])
def test_figure2_weights_are_w0s_row_lengths(run, simulated, boost, expected):
    cohort = simulated.only(["VBM"]).sample(40)
    edits = {
        "paint(weight)": "None",
        "(X @ W0 @ W0.T).std(axis=0)": f"X[0] / 99 + {boost} * sample.features.columns.str.contains('^Hippoc|Amygd')",
    }
    scope, tables = run("07", cohort, edits, r=4)
    W0 = scope["gale"].fit(galenb.ICVAdjuster().fit_transform(cohort)).components_
    np.testing.assert_allclose(tables["weights"].weight, np.linalg.norm(W0, axis=0), atol=1e-6)
    assert verdict_on(tables, "ten heaviest regions (VBM; GALE, by variance)") == {expected}


def test_figure2_keeps_r_low_enough_to_rank_and_tests_white_matter_on_freesurfer(run, simulated):
    cohort = miniature(simulated.only(["FS"]), 60, 35)
    real = replace(cohort, about=replace(cohort.about, simulated=False))
    _, tables = run("07", real, {"paint(weight)": "None"})
    assert tables["weights"].weight.min() < 0.7 * tables["weights"].weight.max()
    papers = tables["verdicts"].claim[tables["verdicts"].claim.str.startswith("Paper")]
    assert len(papers) == 2 and papers.str.contains("white matter").all()


def test_a_published_order_is_used_only_for_the_same_two_stages(run, simulated):
    scope, tables = run("08", simulated[simulated.diagnosis[simulated.first] != "AD"])
    assert scope["theirs"].name == "MCI vs NC" and len(verdict_on(tables, "resembles")) == 1


@pytest.mark.parametrize(("lead", "expected"), [("Hippocampus", "held"), ("Fusiform", "did not hold")])
def test_table_1s_verdict_follows_the_features(run, simulated, lead, expected):
    rigged = f"data.X[['{lead}', 'Entorhinal']] = np.c_[data.y, -data.y].astype(float)\npage.table(table1(data)"
    _, tables = run("08", simulated, {"page.table(table1(data)": rigged})
    bars = tables["strengths"].set_index(["task", "feature"]).strength["AD vs NC"]
    cells = tables["table1"].set_index("feature")["AD vs NC on everyone"]
    assert all(cell.endswith(f"({bars[feature]:.2f})") for feature, cell in cells.items())
    assert verdict_on(tables, "entorhinal volume rank first") == {expected}
    assert cells[lead][:2] in ("1 ", "2 ")


def rigged(right):
    """Edits after which DIML, alone, is always right or always wrong."""
    hit = f"100.0 * ((counts.true == counts.called) == {right})"
    line = f"    counts.loc[counts.method == 'DIML', 'share'] = {hit}\n    return counts.assign(fold"
    return {
        "    return counts.assign(fold": line,
        "TunedVote(galenb.LMNN(tol=tol), n_neighbors=(3, 7, 15))": "Vote(3)",
    }


@pytest.mark.parametrize(("right", "expected"), [(True, "held"), (False, "did not hold")])
def test_the_cobweb_draws_each_error_and_its_verdicts_follow_the_counts(run, simulated, right, expected):
    scope, tables = run("10", simulated[:150], rigged(right) | {'    "RCA": TunedVote(galenb.RCA()),\n': ""})
    assert verdict_on(tables, "DIML beats") == verdict_on(tables, "most accurate") == {expected}
    assert not any("MCI →" in evidence for evidence in tables["verdicts"].evidence[[0, 3]])  # the paper exempts these
    knn, chance = scope["cobweb"](scope["counts"], ["kNN"]).axes[0].lines
    np.testing.assert_allclose(chance.get_ydata(), np.full(7, 100 / 3))
    accuracy = tables["accuracy"].set_index(["recipe", "method"]).accuracy["top 2, tuned", "kNN"]
    assert 100 - knn.get_ydata()[:6].sum() / 3 == pytest.approx(accuracy)


def test_one_line_puts_a_classifier_into_table_2_whose_measures_are_right(run, simulated):
    edits = rigged(False) | {
        "import DummyClassifier": "import DummyClassifier\nfrom sklearn.svm import SVC",
        "classifiers = {\n": 'classifiers = {\n    "mine $a_$": SVC(),\n',
    }
    scope, tables = run("09", simulated[simulated.diagnosis[simulated.first] != "MCI"][:120], edits)
    mine = tables["AD vs NC in full"].query("method == 'mine $a_$'")
    assert tables["AD vs NC"].method.unique().tolist() == ["mine $a_$", "kNN", "RCA", "LMNN", "DIML"]
    assert len(mine) == 6 and (mine["balanced accuracy"] > 60).all()
    assert verdict_on(tables, "DIML beats") == {"did not hold"}
    scope["figure"].draw_without_rendering()

    counts = pd.DataFrame({"true": ["NC", "NC", "AD", "AD"], "called": ["NC", "AD"] * 2, "count": [9, 1, 2, 3]})
    table = scope["measures"](counts.assign(share=[90, 10, 40, 60], fold=0), "NC", "AD", ["fold"])
    expected = {"balanced accuracy": 75, "SEN": 60, "SPE": 90, "PPV": 75, "NPV": 900 / 11}
    assert table.iloc[0].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("number", ["09", "10"])
def test_shuffled_labels_stay_at_chance_only_when_leak_free(run, simulated, number):
    with pytest.raises(StopIteration) as stopped:
        run(number, simulated, {"data = select(study, label)": "raise StopIteration(globals())"})
    names = stopped.value.value
    names["feature_sets"] = {"top 4": 4}
    rng = np.random.default_rng(0)
    y, X = rng.permutation(120) % 2, pd.DataFrame(rng.normal(size=(120, 600)))
    noise = {0: Selection(X, np.ones(600, bool), y, y + rng.normal(size=120), ("NC", "AD"), "")}
    accuracy = {}
    for protocol in ("paper", "leak-free"):
        which = ([protocol],) if number == "09" else (protocol, 4)
        counts = names["run"](noise, names["stage_folds"], *which, {"Stager": galenb.Stager(trust="*")})
        accuracy[protocol] = counts.share[counts.true == counts.called].mean()
    assert accuracy["leak-free"] < 50 + 2.5 * 50 / np.sqrt(120) < accuracy["paper"]


def results(errors):
    """Twenty subjects, on whom each method errs by a constant."""
    facts = {"inputs": "markers", "row": range(20), "observed": 0.0}
    tables = [pd.DataFrame({**facts, "method": name, "forecast": error}) for name, error in errors.items()]
    return pd.concat(tables, ignore_index=True)


def test_pooled_gains_worked_by_hand(run, small):
    scope, _ = run("11", small, stop="def room_for_gale", also="")
    scope["about"] = pd.DataFrame({"people": {"a": "a", "b": "b", "a again": "a"}})
    tables = {
        "a": results({"GALE": 4.0, "last visit": 1.0, "Trajectory": 0.1, "Forecaster": 1.0}),
        "b": results({"GALE": 1.0, "last visit": 3.0, "Trajectory": 0.1, "Forecaster": 1.21}),
    }
    tables["a again"] = tables["a"]
    over_gale, over_best = (
        scope["forecast_gains"](tables, "markers", "Forecaster", r).gain for r in ("GALE", "best control")
    )
    assert [over_gale["all"], over_best["all"], over_best["b"]] == pytest.approx([45, -10, -21])

    def folds(diml, forest):
        accuracy = np.repeat([0.7, diml, forest], 2)
        return pd.DataFrame({"method": np.repeat(["Stager", "DIML", "forest"], 2), "fold": [0, 1] * 3}).assign(
            **{"balanced accuracy": accuracy}
        )

    tables = {"a": folds(0.6, 0.73), "b": folds(0.66, 0.65)}
    gains = [scope["staging_gains"](tables, "Stager", rival).gain["all"] for rival in ("DIML", "best control")]
    assert gains == pytest.approx([7, 0.5])


def test_without_the_downloads_the_real_cohorts_settle_nothing(run):
    """The README and notebook 00 say so."""
    _, tables = run("11", galenb.load("oasis2"), also="")
    assert verdict_on(tables, "GALE beats PCA") == {"not testable"}
    assert verdict_on(tables, "DIML beats kNN") == verdict_on(tables, "best control") == {"unclear"}


@pytest.mark.parametrize(
    ("number", "parameters", "words"),
    [
        ("00", {"gamma1": 0, "gamma2": 5, "gamma3": 0, "k": 1}, "(0, 5, 0)"),
        ("02", {"gamma1": 0.3, "gamma2": 0, "gamma3": 2}, "(0.3, 0, 2)"),
        ("03", {"gamma1": 0.3, "gamma2": 1, "gamma3": 0}, "(0.3, 1, 0)"),
        ("04", {"k": 12}, "k = 12"),
    ],
)
def test_a_lesson_and_its_solutions_run_with_other_parameters(run, small, number, parameters, words):
    scope, _ = run(number, small, solutions=True, **parameters)
    assert words in scope["said"]
    assert not any(default in scope["said"] for default in ("(1, 0.1, 0.1)", "k = 5", "k = 10"))
