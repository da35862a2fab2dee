"""The runner on small notebooks of its own: a page is never stale, and never lost.

Sphinx is left out here, for speed: a page's source stands in for the page. `test_book.py` has the real pages.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
from nbclient import NotebookClient

import galenb
from galenb.datasets.download import Unavailable
from galenb.experiments.progress import WIDGET_VIEW
from galenb.files import write_text
from galenb.home import locate
from galenb.report import book, cli, run
from galenb.report.page import open_cohort
from nbval_comparison import differences

pytestmark = pytest.mark.slow
HOSTILE = "<script>alert(1)</script> $x^2$ 5% \\input"
OPENING = """
import pandas as pd
import galenb
from galenb.report.page import Page, open_cohort
study = open_cohort(cohort)
page = Page(study)
"""
MEAN = 'page.table(pd.DataFrame({"mean": [factor * study.features.x.mean()]}), "mean", "The mean.")'


def sources_as_pages(sources, folder):
    return {str(Path(address).with_suffix(".html")): content for address, content in sources.items()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with a study, in which the runner finds the notebooks that a test writes."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notebooks").mkdir()
    monkeypatch.setattr(run, "NOTEBOOKS", tmp_path / "notebooks")
    monkeypatch.setattr(book, "typeset", sources_as_pages)
    study = '[[tables]]\npath = "v.csv"\nsubject = "id"\ntime = "years"\n[tables.modalities]\nM = ["x"]\n'
    (tmp_path / "study.toml").write_text(study)
    (tmp_path / "v.csv").write_text("id,years,x\na,0,1\nb,0,3\n")
    return tmp_path


def write(number, *sources):
    cells = [nbformat.v4.new_markdown_cell(f"# {number}")]
    cells.append(
        nbformat.v4.new_code_cell('cohort = "study.toml"\nfactor = 1\ncache = ""', metadata={"tags": ["parameters"]})
    )
    cells += [nbformat.v4.new_code_cell(source) for source in (OPENING, *sources)]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), f"notebooks/{number}_test.ipynb")
    return f"notebooks/{number}_test.ipynb"


@pytest.fixture
def command(project, capsys):
    def command(*arguments):
        cli.main(list(arguments))
        return capsys.readouterr().out

    return command


def reported(project, number="20"):
    return pd.read_csv(project / f"results/tables/{number}_mean_study.csv")["mean"][0]


def test_a_sweep_keeps_every_run_and_leaves_the_report_alone(project, command):
    path = write("20", MEAN)
    command()
    before = {file: file.read_bytes() for file in project.glob("results/**/*.*")}
    for factor in (2, 1 / 3):
        papermill.execute_notebook(path, f"{factor:.0f}.ipynb", {"factor": factor}, progress_bar=False, cwd="notebooks")
    tables = [galenb.read_tables(f"{name}.ipynb")["mean"] for name in (2, 0)]
    assert [table["mean"][0] for table in tables] == [4, 2 / 3] and tables[0].attrs["cohort"] == "study"
    assert {file: file.read_bytes() for file in project.glob("results/**/*.*")} == before

    (project / "results/tables/20_mean_study.csv").write_text("spoilt")
    shutil.rmtree(project / "results/notebooks")
    assert "unchanged" in command()
    assert {file: file.read_bytes() for file in project.glob("results/**/*.*")} == before
    assert "cache = " not in galenb_source(project / "results/notebooks/20_test.ipynb").replace('cache = ""', "")


def galenb_source(path):
    return "\n".join(cell.source for cell in nbformat.read(path, 4).cells)


def test_a_page_that_was_left_behind_is_marked_and_keeps_its_own_data(project, command):
    verdict = 'page.verdicts([("An old claim", "held", "+4.5")])'
    write("20", MEAN, verdict)
    write("21", MEAN)
    command()
    assert ">+4.5" in (project / "results/index.html").read_text()
    (project / "v.csv").write_text("id,years,x\na,0,1\nb,0,5\n")
    command("--only", "21")
    index = (project / "results/index.html").read_text()
    assert reported(project, "21") == 3 and not (project / "results/tables/20_mean_study.csv").exists()
    assert (project / "results/tables/20_mean_study_out-of-date.csv").exists()
    assert index.count("Out of date") == 1 and "An old claim" not in index
    assert "Out of date" in (project / "results/notebooks/20_test.html").read_text()
    assert command().count("unchanged") == 1 and reported(project) == 3
    (project / "private/runs/20_test.ipynb").unlink()
    command("--only", "21")
    assert not list(project.glob("results/*/20_*"))


def test_a_failed_rerun_keeps_the_earlier_page(project, command):
    write("20", MEAN, "1 / factor")
    command()
    page = (project / "results/notebooks/20_test.html").read_bytes()
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        command("-p", "factor", "0")
    assert (project / "results/notebooks/20_test.html").read_bytes() == page and reported(project) == 2
    assert "private" not in galenb_source(project / "private/runs/failed/20_test.ipynb")  # no cache to go stale


def test_a_run_follows_the_users_own_module_and_its_private_files(project, command):
    (project / "mine.py").write_text("factor = 10")
    write("20", "from mine import factor", MEAN, 'pd.Series([1]).to_csv("private/forecasts.csv")')
    command()
    assert "unchanged" in command() and reported(project) == 20
    (project / "mine.py").write_text("factor = 100")
    assert "unchanged" not in command() and reported(project) == 200
    (project / "private/forecasts.csv").unlink()
    assert "unchanged" not in command() and (project / "private/forecasts.csv").exists()


def test_a_method_that_a_cell_alters_is_not_taken_from_the_cache(project, command):
    fit = "from galenb.experiments import jobs\n(factor,) = jobs.run(galenb.clinical.is_mmse, [('x',)], cache=cache)"
    for answer, last in ((2, "1 / 0"), (3, MEAN)):  # the first run fails, and so leaves its cache
        write("20", f"galenb.clinical.is_mmse.__code__ = (lambda column: {answer}).__code__", fit, last)
        with suppress(SystemExit):
            command()
    assert reported(project) == 2 * 3 and len(list(project.glob("private/cache/*/*.pickle"))) == 1


def test_a_run_that_failed_carries_on_even_with_a_class_from_a_cell(project, command):
    method = "class Mine:\n    def fit(self):\n        open('fits', 'a').write('x')\n        return super().__doc__"
    fit = "from galenb.experiments import jobs\njobs.run(Mine.fit, [(Mine(),)], cache=cache)"
    write("20", method, fit, "open('ready')")
    with pytest.raises(SystemExit, match="ready"):
        command()
    (project / "ready").touch()
    command()
    assert (project / "fits").read_text() == "x" and not list(project.glob("private/cache/*"))


def test_only_a_cohort_that_lacks_something_ends_a_notebook_without_an_error(project, command):
    path = write("20", MEAN, "study.score('MMSE')", "1 / 0  # never reached")
    papermill.execute_notebook(path, "out.ipynb", progress_bar=False)
    command()
    page = (project / "results/notebooks/20_test.html").read_text()
    assert "Skipped. The cohort has no score" in page and "SystemExit" not in page and reported(project) == 2
    assert "never reached" not in page and "The cohort has no score" in (project / "results/index.html").read_text()
    write("20", "page.attempt(int, 'x')")
    with pytest.raises(SystemExit, match="ValueError: invalid literal"):
        command()


def test_tables_keep_their_values_and_users_text_stays_text(project, command):
    table = f'pd.DataFrame({{{HOSTILE!r}: ["=1+1", None], "ℓ": [-1.5, float("nan")], "n": [7, 8], "id": ["007", "1"]}})'
    figure = "from galenb.plots import canvas, plain\nfigure, ax = canvas()\nax.set_title(plain(r'$\\nonsense$'))"
    write("20", *[f'page.table({table}, "t", {HOSTILE!r})'] * 2, figure, 'page.figure(figure, "f", "")')
    command()
    tables = galenb.read_tables(project / "results/notebooks/20_test.ipynb")
    assert list(tables) == ["t", "t 2"]
    pd.testing.assert_frame_equal(tables["t"], eval(table))
    assert np.isnan(tables["t"]["ℓ"][1])

    assert (project / "results/tables/20_t_study.csv").read_text().splitlines()[1] == "'=1+1,-1.5,7,007"
    latex = (project / "results/tables/20_t_study.tex").read_text()
    assert r"\$x{\textasciicircum}2\$ 5\% {\textbackslash}input" in latex and latex.isascii()
    assert (project / "results/figures/20_f_study.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(ValueError, match=r"v\.csv is not a notebook"):
        galenb.read_tables("v.csv")


def test_two_runs_of_a_notebook_do_not_share_a_file(project, command, monkeypatch):
    monkeypatch.setattr(run, "FURTHER_RUNS", {"20": ["oasis2"]})
    table = 'pd.DataFrame({"n": [len(study)]})'
    write("20", f'Page().table({table}, "a+", "")', f'Page().table(-{table}, "a-", "")')
    command()
    found = {file.stem: pd.read_csv(file).n[0] for file in project.glob("results/tables/*.csv")}
    assert found == {"20_a": 2, "20_a_2": -2, "20_a_oasis2": 150, "20_a_oasis2_2": -150}


def test_the_first_page_names_the_real_cohorts_and_the_downloads_that_failed(project, command, monkeypatch):
    def offline(source):
        if source == "dti":
            raise Unavailable("There is no network.")
        return open_cohort(source)

    monkeypatch.setattr(run, "open_cohort", offline)
    monkeypatch.setattr(run, "FURTHER_RUNS", {"20": ["dti", "oasis2"]})
    write("20", "pass")
    command()
    index = (project / "results/index.html").read_text()
    assert "The real data here are OASIS-2 and study." in index and "are left out: dti." in index
    command("-p", "cohort", "simulated")
    index = (project / "results/index.html").read_text()
    assert "No finding here rests on real data." in index and "dti" not in index


def test_the_book_leaves_studies_and_a_users_own_files_alone(project, command):
    names = ("studies/a/index.html", "studies/a/tables/20_t.csv", "notes.html", "tables/mine.csv")
    for name in (*names, "_images/earlier.png"):
        write_text(project / "results" / name, "mine")
    write("20", MEAN)
    command()
    assert all((project / "results" / name).exists() for name in names)
    assert not (project / "results/_images/earlier.png").exists()


SLOW_JOBS = "import time\nfrom galenb.experiments import jobs\n_ = jobs.run(time.sleep, [(1.1,)] * 2, 'napping')"


def test_under_the_runner_progress_reaches_the_terminal_and_no_widget_is_kept(project, capsys, monkeypatch):
    bundle = f"{{{WIDGET_VIEW!r}: ipywidgets.IntSlider().get_view_spec(), 'text/plain': 'Move it'}}"
    path = write("20", SLOW_JOBS, f"import ipywidgets\ndisplay({bundle}, raw=True)", "2 + 2")
    notebook = nbformat.read(path, 4)
    notebook.cells[-1].metadata.tags = ["solution"]
    nbformat.write(notebook, path)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    cli.main(["--refresh"])
    assert "napping: 100%" in capsys.readouterr().err
    for file in (path, "private/runs/20_test.ipynb"):
        *_, bar, slider, solution = nbformat.read(file, 4).cells
        assert bar.outputs == [] and [output.data for output in slider.outputs] == [{"text/plain": "Move it"}]
        assert solution.metadata.jupyter == {"source_hidden": True, "outputs_hidden": True}
        assert "widgets" not in nbformat.read(file, 4).metadata


def test_in_jupyter_progress_is_a_widget_that_leaves_nothing_behind(project):
    sent = []

    class Watcher(NotebookClient):
        def process_message(self, message, *arguments):
            sent.append(deepcopy(message["content"]))
            return super().process_message(message, *arguments)

    notebook = Watcher(nbformat.read(write("20", SLOW_JOBS), 4)).execute()
    assert any(WIDGET_VIEW in content.get("data", {}) for content in sent)
    assert [output.get("data") for output in notebook.cells[-1].outputs] == [{}]
    assert not differences([], [content for content in sent if "transient" in content])  # nbval sees no bar


def test_a_path_means_the_same_in_a_notebook_and_on_the_command_line(project, monkeypatch):
    assert locate("study.toml") == project / "study.toml"
    monkeypatch.chdir(project / "notebooks")
    assert locate("study.toml") == locate("../study.toml") == project / "study.toml"


def test_a_full_disk_gets_a_sentence(project, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    write("20", MEAN)
    monkeypatch.setattr(run, "write_text", full)
    with pytest.raises(SystemExit, match="No space left on device"):
        cli.main([])


def test_of_two_notebooks_at_once_one_may_fail_and_the_other_is_kept(project, command, monkeypatch):
    monkeypatch.delenv("GALENB_JOBS")
    write("20", "open('failing', 'w').close()", "1 / 0")
    write("21", "import os, time\nwhile not os.path.exists('failing'): time.sleep(0.1)\ntime.sleep(3)", MEAN)
    for number in ("22", "23"):
        write(number, MEAN)
    with pytest.raises(SystemExit, match=r"20_test\.ipynb failed"):
        command()
    assert reported(project, "21") == 2 and not list(project.glob("results/*/23_*"))


def test_a_notebook_keeps_to_half_the_cores_only_while_many_are_due(project, command, monkeypatch):
    def cores():
        return [reported(project, number) for number in ("20", "21")]

    monkeypatch.delenv("GALENB_JOBS")
    monkeypatch.setattr(run, "FEW", 1)
    monkeypatch.setattr(run.joblib, "cpu_count", lambda: 6)
    cell = 'import os; page.table(pd.DataFrame({"mean": [int(os.environ.get("GALENB_JOBS", -1))]}), "mean", "Cores.")'
    write("20", cell)
    write("21", cell)
    command()
    assert cores() == [3, 3]
    write("20", f"{cell}  # edited")
    command()
    assert cores() == [-1, 3]


def test_the_slowest_start_first_and_do_not_follow_anothers_private_files(project, command, monkeypatch):
    monkeypatch.delenv("GALENB_JOBS")
    monkeypatch.setattr(run, "SLOWEST", ("21",))
    wait = 'while not os.path.exists("private/forecasts.csv") and time.time() < deadline: time.sleep(0.1)'
    write("20", "import os, time; deadline = time.time() + 60", wait)
    write("21", 'pd.Series([1]).to_csv("private/forecasts.csv")')
    assert "[1/2] 21_test" in command()
    (project / "private/forecasts.csv").unlink()
    said = command()
    assert "20_test: unchanged" in said and "21_test: unchanged" not in said


@pytest.mark.parametrize("numbers", [["20"], ["20", "21"]], ids=["in one notebook", "in two at once"])
def test_ctrl_c_gets_a_sentence(project, numbers):
    for number in numbers:
        write(number, "import time; open('started', 'w').close(); time.sleep(60)")
    script = (
        "from galenb.report import cli, run; import pathlib; run.NOTEBOOKS = pathlib.Path('notebooks'); cli.main([])"
    )
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {script}"
    process = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True, env=os.environ)
    deadline = time.monotonic() + 100
    while not (project / "started").exists():
        assert time.monotonic() < deadline and process.poll() is None
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    _, said = process.communicate(timeout=50)
    assert process.returncode == 130 and said.strip().startswith("Stopped.") and len(said.strip().splitlines()) == 1
