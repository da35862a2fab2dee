"""The notebooks as committed, and the command that runs them."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
from packaging.specifiers import SpecifierSet

import galenb
from galenb.home import DATA, HOME, NOTEBOOKS
from galenb.report import cli, execute, run

ALL = sorted(NOTEBOOKS.glob("*.ipynb"))


def galenb_command(folder, *arguments):
    command = [sys.executable, "-m", "galenb", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"GALENB_OUT": str(folder)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_notebooks_are_committed_executed_and_clean(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1
    assert "cohort" in run._defaults(path)
    assert not any("nbval-ignore-output" in cell.metadata.get("tags", []) for cell in cells)
    outputs = [output for cell in cells for output in cell.outputs]
    assert outputs and all(output.output_type != "error" for output in outputs)
    assert not any(word in str(outputs) for word in ("OAS2_0", "site-packages", "/tmp/", "jupyter.widget"))


def test_import_loads_no_extra():
    heavy = "{'matplotlib', 'numba', 'jax', 'cvxpy', 'nilearn', 'distributed', 'pydantic', 'IPython'}"
    code = f"import sys, galenb; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"


def test_the_script_is_posix_shell_and_refuses_an_old_python(tmp_path, program):
    subprocess.run([program("shellcheck"), "--shell=sh", HOME / "run_all.sh"], check=True)
    shutil.copy(HOME / "run_all.sh", tmp_path)
    (old := tmp_path / "python").write_text('#!/bin/sh\n[ "$1" = -V ] && echo Python 3.9.0\n')
    old.chmod(0o755)
    environment = {"PATH": os.environ["PATH"], "PYTHON": str(old)}
    done = subprocess.run([program("dash"), tmp_path / "run_all.sh"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "3.11 to 3.14" in done.stderr and "3.9.0" in done.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "cohrt", "x"], "Did you mean 'cohort'"),
        (["-p", "r", "many"], "r takes a value such as 60"),
        (["-p", "cohort", "oasis"], "Did you mean 'oasis2'"),
        (["--only", "12", "-p", "r", "2"], r"None of the chosen notebooks \(12\) has a parameter 'r'"),
        (["--only", "12", "-p", "also", "dti"], "has a parameter 'also'"),
        (["--only", "12", "-p", "models", "nowhere"], "nowhere holds no models.npz"),
        (["-p", "cache", "x"], "No notebook has a parameter 'cache'"),
        (["--only", "77"], "no notebook 77"),
        (["--study", "absent.toml"], "absent.toml"),
    ],
)
def test_bad_arguments_stop_before_any_notebook(arguments, cause, tmp_path):
    with pytest.raises(SystemExit, match=cause):
        cli.main(arguments)
    assert not (tmp_path / "results").exists()


def test_a_package_that_the_book_needs_is_missed_before_any_notebook(monkeypatch):
    monkeypatch.setattr(cli, "BOOK_NEEDS", ["an-absent-theme"])
    with pytest.raises(SystemExit, match="The notebooks need an-absent-theme"):
        cli.main(["--only", "77"])


def test_further_options_reach_jupyter(monkeypatch):
    def leave(_, command):
        raise SystemExit(command)

    monkeypatch.setattr(os, "execv", leave)
    with pytest.raises(SystemExit) as left:
        cli.main(["--lab", "--allow-root", "--port", "8899", "--no-browser"])
    assert left.value.code[-4:] == ["--allow-root", "--port", "8899", "--no-browser"]
    with pytest.raises(SystemExit, match="2"):
        cli.main(["--allow-root"])


def test_a_log_gets_a_notebooks_warnings_without_its_progress_bars(capsys):
    execute._Notices().write("\rfolds:  40%|####  | 2/5\r       \rWaiting for the first.\n")
    assert capsys.readouterr().err == "Waiting for the first.\n"


def test_every_pinned_version_installs_on_the_oldest_python_that_we_support():
    pins = dict(line.split("==") for line in (HOME / "constraints.txt").read_text().splitlines() if "==" in line)
    installed = [package for package in distributions() if pins.get(package.name) == package.version]
    needs = {package.name: SpecifierSet(package.metadata.get("Requires-Python") or "") for package in installed}
    assert needs and [name for name, pythons in needs.items() if "3.11.0" not in pythons] == []


@pytest.mark.slow
def test_a_failure_names_its_notebook_and_cell(tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)06_gale_figure1.ipynb failed in cell \[\d+\].*visit must be"):
        cli.main(["--only", "06", "-p", "visit", "middle"])


@pytest.fixture(scope="class")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study")
    frame = galenb.load("simulated", n_subjects=30).to_frame()
    frame = frame[["subject", "time", "Hippocampus_L", "Amygdala_L", "Insula_R", "MMSE"]]
    frame["subject"] = "=" + frame.subject
    frame.set_axis(["id", "t", "roi<script>", "roi$a^$", "roi_3", "score$_$"], axis=1).to_csv(
        folder / "v.csv", index=False
    )
    study = '[[tables]]\npath = "v.csv"\nsubject = "id"\ntime = "t"\ntime_unit = "years"\nscores = ["score$_$"]\n'
    (folder / "study.toml").write_text(study + '[tables.modalities]\nMRI = ["roi*"]\n')
    committed = [path.read_bytes() for path in ALL]
    index = Path(galenb_command(folder, "--study", "study.toml").splitlines()[-1].removeprefix("Report: "))
    assert committed == [path.read_bytes() for path in ALL]
    return index


@pytest.mark.slow
class TestMinimalStudy:
    """One modality, one score and no diagnosis, with awkward names, through every notebook."""

    def test_what_cannot_apply_is_skipped_and_no_id_is_reported(self, report):
        files = [file for file in report.parent.rglob("*.*") if "_static" not in file.parts]
        texts = {file.name: file.read_text(errors="replace") for file in files}
        assert len(list(report.parent.glob("notebooks/*.html"))) == len(ALL)
        assert all("Skipped" in texts[name] for name in ("06_gale_figure1.html", "09_diml_tables2_3.html"))
        for secret in ("sim00", str(report.parents[3]), str(HOME)):
            assert [name for name, text in texts.items() if secret in text] == []
        assert not any("roi<script>" in text for name, text in texts.items() if name.endswith(".html"))

    def test_the_book_opens_on_the_cohort_and_says_nothing_untrue_of_it(self, report):
        first, papers = (report.with_name(name).read_text("utf-8") for name in ("index.html", "papers.html"))
        assert "Who is in the cohort?" in first and "GALE and DIML, rebuilt and tested" in papers
        assert "None of the markers were adjusted" in first and "No risks are given" in first
        assert f"Written to private/studies/{report.parent.name}." in first
        addresses = re.findall(r'(?:href|src)="(?!#|http|data:)([^"#?]+)', first)
        assert addresses and [one for one in addresses if not (report.parent / unquote(one)).exists()] == []
        assert (report.parents[3] / "private/studies" / report.parent.name / "book/sphinx.log").read_text() == ""

    def test_a_rerun_repeats_only_what_changed(self, report):
        folder = report.parents[3]
        assert (
            galenb_command(folder, "--study", "study.toml", "-p", "subjects", "25").count("unchanged") == len(ALL) - 1
        )


@pytest.mark.slow
class TestExampleStudy:
    def test_the_made_up_adni_study_runs_through_every_notebook(self, tmp_path):
        small = ["-p", "r", "5", "-p", "search_subjects", "25", "-p", "subjects", "30", "-p", "visits", "last"]
        small += ["-p", "search_grid", "small"]
        galenb_command(tmp_path, "--study", DATA / "example" / "study.toml", *small)
        (report,) = (tmp_path / "results/studies").iterdir()
        assert {file.name[:2] for file in report.glob("tables/*_verdicts*.csv")} >= {"05", "06", "07", "08", "09", "10"}
        assert len(list(report.glob("notebooks/*.html"))) == len(ALL)
        assert "original" in next(report.glob("tables/05_searched*.csv")).read_text()
        assert "ten heaviest regions (VBM; GALE, by length)" in next(report.glob("tables/07_verdicts*.csv")).read_text()
        assert list((tmp_path / "private/studies" / report.name).rglob("*.csv"))
