"""Each finding that is stated in words agrees with the table behind it, as the notebooks store it."""

import re
import runpy

import nbformat
import pandas as pd
import pytest

from galenb import GALE, Baseline
from galenb.datasets.worlds import visits_world
from galenb.experiments import search
from galenb.experiments.vectors import prediction
from galenb.home import HOME, NOTEBOOKS

results = runpy.run_path(str(HOME / "docs" / "results.py"))
stored = results["stored"]
README = " ".join((HOME / "README.md").read_text("utf-8").split())


def prose(number):
    cells = nbformat.read(next(NOTEBOOKS.glob(f"{number}_*")), 4).cells
    return " ".join(cell.source for cell in cells if cell.cell_type == "markdown")


def verdicts(number, words):
    table = pd.concat([table for name, table in stored(number).items() if name.startswith("verdicts")])
    return table[table.claim.str.contains(words, regex=False)]


def test_the_results_page_and_the_pictures_are_the_notebooks():
    assert results["PAGE"].read_text("utf-8") == results["page"](), "Run python docs/results.py"
    for file, source in results["PICTURES"].items():
        assert file.read_bytes() == results["picture"](*source), "Run python docs/results.py"


@pytest.mark.parametrize(
    ("sentence", "number", "claim", "allowed"),
    [
        ("it beats both PCA and the original features", "05", "is nuisance, GALE beats the original", {"held"}),
        ("even when most visits are missed", "05", "60% of visits are missed", {"held"}),
        (
            "gains nothing over PCA that we can see where the change is decline",
            "05",
            "is decline",
            {"unclear", "did not hold"},
        ),
        ("or noise with no direction", "05", "noise with no direction", {"unclear", "did not hold"}),
        ("does not beat the original features under every regressor", "05", "every regressor", {"did not hold"}),
        ("untuned GALE beats the original features, and so does PCA", "05", "penalty of 1", {"held"}),
        ("it beats tuned PCA", "05", "tuned PCA (baseline score, paper", {"held"}),
        ("It also beats them, and RCA", "10", "DIML beats RCA", {"held"}),
        ("when they are few and carry signal", "06", "48 SNPs", {"held"}),
        ("not when they are many and carry none", "06", "480 SNPs", {"did not hold"}),
        ("come top by variance", "07", "regions (VBM; GALE, by variance)", {"held"}),
        ("not by the length of a row", "07", "regions (VBM; GALE, by length)", {"did not hold"}),
        ("where the plain distance is a poor one", "09", "uneven world, DIML beats kNN", {"held"}),
        ("with three stages and all 16 features", "10", "DIML beats kNN (all", {"held"}),
        ("averaging the visits does about as well", "05", "beats the mean of the visits", {"unclear"}),
        ("cannot show that the MMSE is what helps", "09", "a flat prior", {"unclear"}),
        ("cannot show that the MMSE is what helps", "10", "a flat prior", {"unclear"}),
        ("We never see it beat LMNN", "09", "LMNN", {"unclear", "did not hold"}),
        ("We never see it beat LMNN", "10", "LMNN", {"unclear", "did not hold"}),
        ("we can tell neither GALE from PCA", "11", "GALE beats PCA", {"unclear"}),
        ("nor DIML from plain nearest neighbours", "11", "DIML beats kNN", {"unclear"}),
        ("has less error than GALE", "11", "Forecaster beats GALE", {"held"}),
        ("and as much as the best simple rival", "11", "From markers, the Forecaster beats each", {"unclear"}),
        ("lead over DIML could be chance", "11", "the Stager beats DIML", {"unclear"}),
        ("level with the best simple rival", "11", "Stager beats each", {"unclear"}),
    ],
)
def test_notebook_00_says_what_the_verdicts_do(sentence, number, claim, allowed):
    found = set(verdicts(number, claim).verdict)
    assert sentence in prose("00") and found and found <= allowed


@pytest.mark.parametrize(
    ("number", "claim", "sentence"),
    [
        (
            "05",
            "is nuisance, GALE beats the original",
            "by {0:.0f} points of relative error (95% interval {1:.0f} to {2:.0f})",
        ),
        ("09", "uneven world, DIML beats kNN", "{} points more accurate than plain nearest neighbours ({} to {})"),
        ("11", "GALE beats PCA", "GALE has {}% less error than PCA ({} to {})"),
        ("11", "DIML beats kNN", "nearest neighbours is {} points ({} to {})"),
        ("11", "Forecaster beats GALE", "{}% less error than tuned GALE ({} to {})"),
        ("11", "From markers, the Forecaster beats each", "best plain control is {}% ({} to {})"),
    ],
)
def test_the_readmes_figures_are_the_notebooks(number, claim, sentence):
    (figures,) = verdicts(number, claim).evidence.str.findall(r"[-+]\d+\.\d+")
    assert sentence.format(*(float(figure) for figure in figures)).replace("-", "−") in README


def test_the_readmes_figures_are_the_panels():
    page = (HOME / "docs" / "panel.md").read_text("utf-8")
    rows = {}
    for part in ("all", "set aside"):
        cells = re.search(rf"(?m)^\| markers and past scores \| {part} \|.*", page)[0].split(" | ")
        rows[part] = [[float(figure) for figure in re.findall(r"[-+]\d+\.\d", cells[column])] for column in (2, 5)]
    error, interval = rows["all"]
    assert "{}% less error than the closest control ({} to {})".format(*error) in README
    assert "intervals score {}% better ({} to {})".format(*interval) in README
    assert "Both gains are smaller" in README
    assert all(aside[0] < everyone[0] for aside, everyone in zip(rows["set aside"], rows["all"], strict=True))


def test_the_lasso_alone_decides_table_1_under_the_papers_protocol():
    table = stored("05")["by regressor"].query("protocol == 'paper'").set_index("regressor")
    assert "loses to them under the lasso" in prose("00")
    assert table.index[(table.low > 0) | (table.high < 0)].tolist() == ["lasso"] and table.low["lasso"] > 0


def test_no_open_cohort_is_like_the_world_in_which_a_method_wins():
    assert "none of them is like the world in which GALE wins" in prose("00")
    gale, diml = (stored(number)["places"].query("~cohort.str.contains('imulated')") for number in ("05", "09"))
    assert len(gale) == 4 and (gale[["size", "foreseen"]].min(axis=1) < 30).all()
    assert len(diml) == 5 and (diml.unevenness < 50).all()


def test_the_simulator_has_little_nuisance_and_the_real_cohorts_cannot_show_its_gain_for_diml():
    assert "almost no nuisance" in prose("00") and "too small to show a gain" in prose("00")
    assert stored("05")["places"].set_index("cohort")["size"]["Simulated cohort"] < 10
    simulated = -stored("10")["accuracy"].set_index(["recipe", "method"]).difference["all, tuned", "kNN"]
    real = stored("11")["papers"].set_index(["contest", "cohort"]).loc["DIML against kNN", "all"]
    assert real.low < 0 < simulated < real.high


def test_the_forecasters_lead_over_gale_is_about_its_lead_over_the_baseline_visit():
    pooled = stored("11")["gains"].query("inputs == 'markers' and cohort == 'all'").set_index("rival").gain
    assert pooled["baseline visit"] == pytest.approx(pooled["GALE"], rel=0.2)


def test_what_notebook_03_says_of_the_corrections():
    ends = stored("03")["corrections"].set_index("algorithm")["lowest Eq. 4"]
    assert "two changes matter most when made alone" in prose("03") and "they compound" in prose("03")
    alone = ends[~ends.index.str.startswith("all")]
    assert alone.index[alone > 1.02 * ends["corrected"]].tolist() == ["D1 as printed", "ρ = 1.5"]
    assert ends["all as printed"] > ends["D1 as printed"]


def gains(number):
    return stored(number)["map"].set_index(["knob", "at", "method"]).sort_index()


def test_what_notebook_05_reads_from_its_map():
    table = gains("05")
    by_method = table.gain.unstack()
    assert "lead shrinks but survives" in prose("05")
    assert by_method.GALE["share of visits missed (nuisance)"].is_monotonic_decreasing
    assert (table.high["SNPs with no signal (nuisance)", 480][["GALE", "PCA"]] < 0).all()
    lead = by_method.GALE - by_method["mean of the visits"]
    assert lead.max() < 5 and lead["from decline (0) to nuisance (1)", 0] < -20


def test_what_notebook_09_reads_from_its_map():
    by_method = gains("09").gain.unstack()
    uneven = by_method[by_method.index.get_level_values("knob").str.contains("uneven")]
    assert "A linear classifier is ahead of both throughout" in prose("09")
    assert (by_method.DIML.clip(0) < by_method.LDA).all()
    assert by_method.DIML["features, in the uneven world"].is_monotonic_increasing
    assert by_method.DIML["subjects, in the uneven world", 40] > by_method.DIML["subjects, in the uneven world", 1000]
    assert 0 < (uneven.DIML - uneven["DIML, flat prior"]).mean() < 2
    assert "They cannot confirm it" in prose("09") and verdicts("09", "MMSE adds more").verdict.item() == "unclear"
    assert by_method.DIML["subjects, in the even world"].abs().max() < 2


def test_what_notebook_09_reads_from_the_published_table():
    above = stored("09")["published above the mean"].set_index("method")
    assert above.loc["DIML"].eq(5).tolist() == [True, False, False]
    assert above.loc["LMNN", "top 2"] == above.loc["kNN", "top 4"] == 5


def test_the_recorded_search_is_whole_and_shows_what_notebook_05_says():
    record = search.recorded()
    sizes = {name: (len(found.groupby(search.SETTING)), found.fold.nunique()) for name, (found, _) in record.items()}
    assert sizes == {"paper's protocol": (11_979, 5), "leak-free": (6 * 11**3, 5), "world of nuisance": (2 * 11**3, 5)}

    found, _ = record["paper's protocol"]
    errors = found.groupby(search.SETTING).test.mean().groupby(["γ1", "γ2", "γ3"]).min().xs(1e-5, level="γ3")
    gamma1, gamma2 = (errors.index.get_level_values(name) for name in ("γ1", "γ2"))
    collapsed = (gamma1 >= 1) & (gamma2 >= 1)
    assert errors[collapsed].min() > 98 and "nothing is predicted" in prose("05")
    assert errors[~collapsed & (gamma1 > gamma2)].min() > errors[~collapsed & (gamma1 <= gamma2)].max()
    assert "that only does harm" in prose("05")


@pytest.mark.slow
def test_todays_code_gives_the_recorded_search():
    """One setting of the smallest study is fitted afresh. Round-off differs between processors, and so does GALE."""
    task = prediction(visits_world(nuisance=2), "last")
    found, rivals = search.recorded()["world of nuisance"]
    fresh = search.rival_errors(task, {"original": Baseline(), "GALE": GALE(16, 1, 0.01, 0.001)})
    assert fresh.original.tolist() == pytest.approx(rivals.original.tolist(), abs=1e-3)
    one = found[(found[search.SETTING] == [16, 1, 0.01, 0.001]).all(axis=1)]
    assert fresh.GALE.mean() == pytest.approx(one.test.mean(), abs=1)
