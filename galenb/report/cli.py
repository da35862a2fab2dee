"""The `galenb` command."""

import argparse
import logging
import os
import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

from galenb.home import NOTEBOOKS
from galenb.io import is_study

CARRY_ON = "What has finished is kept, and the same command carries on from there."
BOOK_NEEDS = ("myst-nb", "sphinx-book-theme", "sphinx-mathjax-offline")
INTERRUPTED = 130  # the exit status by which a shell knows Ctrl-C


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="galenb", description="Run galenb's notebooks and build the book.")
    parser.add_argument("--study", metavar="FILE", help="run on the cohort that this study file describes")
    parser.add_argument("--full", action="store_true", help="run every experiment at the paper's size")
    parser.add_argument("--only", nargs="+", default=[], metavar="NN", help="run just these notebooks, such as 05 09")
    parser.add_argument(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a notebook parameter"
    )
    parser.add_argument("--lab", action="store_true", help="open JupyterLab; options that are not ours go on to it")
    parser.add_argument("--refresh", action="store_true", help="rewrite the outputs stored in the notebooks")
    options, for_jupyter = parser.parse_known_args(arguments)
    if for_jupyter and not options.lab:
        parser.error(f"unrecognized arguments: {' '.join(for_jupyter)}")
    given = dict(options.p) | ({"full": "True"} if options.full else {})
    if options.study:
        if not is_study(options.study):
            parser.error("--study takes a study file, whose name ends in .toml and which lists your tables.")
        given["cohort"] = options.study
    if given and (options.refresh or options.lab):
        parser.error("--refresh and --lab use the notebooks' own parameters, and take no others.")
    try:
        from galenb.report.run import run_all

        for name in BOOK_NEEDS:  # now, and not only after the notebooks have run
            distribution(name)
    except ModuleNotFoundError as absent:
        sys.exit(f'The notebooks need {absent.name}. In a clone of galenb, run: pip install ".[notebooks]"')
    if options.lab:
        _lab(for_jupyter)
    try:
        print(f"Report: {run_all(given, options.only, options.refresh)}")
    except ValueError as problem:
        sys.exit(str(problem))
    except OSError as problem:
        sys.exit(f"A file could not be read or written: {problem}. {CARRY_ON}")
    except KeyboardInterrupt:
        logging.disable()  # the libraries would go on to report each task that was cut short
        print(f"\nStopped. {CARRY_ON}", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _lab(options: list[str]) -> None:
    """Hand over to JupyterLab. Notebooks that came in a wheel are first copied to the working folder."""
    folder = NOTEBOOKS if (NOTEBOOKS.parent / "pyproject.toml").exists() else Path("notebooks").resolve()
    if not folder.exists():
        shutil.copytree(NOTEBOOKS, folder)
    lab = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder.parent}"]
    os.execv(sys.executable, [*lab, "--LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb", *options])
