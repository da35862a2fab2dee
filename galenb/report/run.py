"""Running the notebooks. A run is repeated only if something that made it has changed.

Each executed notebook is kept in the private folder, with a record of what made it. The report is built from those
alone, so nothing that is done by hand, to a notebook or to the report's files, can spoil it.
"""

import ast
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Event
from typing import Any

import joblib
import nbformat
import papermill

from galenb import versions
from galenb.datasets.download import Unavailable
from galenb.errors import nearest
from galenb.files import write_text
from galenb.home import DATA, NOTEBOOKS, locate
from galenb.io import is_study
from galenb.report import book, outputs
from galenb.report.entry import Entry
from galenb.report.execute import execute, restate_parameters
from galenb.report.folders import Folders, slug
from galenb.report.page import open_cohort
from galenb.study.applying import model_file

# By default these notebooks run a second time, on the real cohort that suits them best: the first here that can be had.
# The parameter `also` names other cohorts for that.
FURTHER_RUNS = {
    "01": ["oasis2"],
    "04": [],
    "05": ["dti", "oasis2"],
    "06": [],
    "07": ["oasis1"],
    "08": ["oasis1", "oasis2"],
    "09": ["oasis1", "oasis2"],
    "10": ["oasis1", "oasis2"],
}
COHORT_PARAMETERS = ("also", "others")  # that list further cohorts, with commas between
AT_A_TIME = 2  # notebooks
FEW = 4  # runs. So few may each use every core, since little else would fill the other half.
SLOWEST = ("05", "11", "12")  # these start first, so that no core is left waiting for them at the end


@dataclass(frozen=True)
class Run:
    """One notebook on one cohort."""

    name: str  # the notebook's, with the cohort's after it if this is a further run
    path: Path
    parameters: dict[str, Any]  # those that were given
    is_last: bool = False  # only the last notebook writes private files, so any that appear while it runs are its own


@dataclass
class Sources:
    """What runs are made from, as it is now: the code, the libraries and the cohorts."""

    files: list[Path]
    began: float = field(default_factory=time.time)
    cohorts: dict[str, dict[str, str]] = field(default_factory=dict)
    real: set[str] = field(default_factory=set)  # the labels of those cohorts that are not simulated

    def __post_init__(self) -> None:
        self.code = joblib.hash([versions.digest(self.files), versions.libraries()])

    def record(self, run: Run) -> dict[str, Any]:
        """What makes this run, with a "key" that changes when any of it does."""
        settings = _defaults(run.path) | run.parameters
        listed = [name for parameter in COHORT_PARAMETERS for name in _names(settings.get(parameter, ""))]
        data: dict[str, str] = {}
        for source in [settings.get("cohort", ""), *listed]:
            data |= self.fingerprint(source) if source else {}
        models = [model_file(settings["models"])] if settings.get("models") else []
        cells = [(cell.source, cell.metadata.get("tags")) for cell in nbformat.read(run.path, 4).cells]
        key = joblib.hash(repr([self.code, cells, settings, data, versions.digest(models)]))
        return {"notebook": run.path.name, "given": run.parameters, "parameters": settings, "data": data, "key": key}

    def fingerprint(self, source: str) -> dict[str, str]:
        """A cohort's label and hash; nothing, if it needs a download that cannot be had."""
        if source not in self.cohorts:
            try:
                cohort = open_cohort(source)
                self.cohorts[source] = {cohort.about.label: cohort.fingerprint}
                if not cohort.about.simulated:
                    self.real.add(cohort.about.label)
            except Unavailable:
                self.cohorts[source] = {}
        return self.cohorts[source]

    @property
    def unavailable(self) -> list[str]:
        """The cohorts that were asked for, and whose downloads could not be had."""
        return sorted(source for source, found in self.cohorts.items() if not found)


def _still_holds(kept: dict[str, Any], now: dict[str, Any]) -> bool:
    """Tell whether a run with the record `now` would give what the run with the record `kept` gave."""
    watched = [Path(name) for name in kept["watched"]]
    return now["key"] == kept["key"] and versions.digest(watched) == kept["digest"]


def run_all(given: dict[str, str], only: Sequence[str] = (), refresh: bool = False) -> Path:
    """Run the notebooks with these parameters, as typed, and return the report's first page."""
    sources = Sources(versions.package_files() + sorted(file for file in DATA.rglob("*.*") if file.suffix != ".pyc"))
    runs = plan(given, only, sources)
    for run in runs:
        sources.record(run)  # a bad study stops here, before any fit
    folders = Folders.of(given.get("cohort", ""))
    for folder in (folders.report, folders.private):
        for draft in folder.rglob(".*.draft"):  # left by a run that was killed
            draft.unlink()
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")  # joblib tidies up after a kernel, and says so

    failed = Event()
    due = [run for run in runs if refresh or not _is_up_to_date(run, sources, folders)]

    # A notebook leaves cores idle while it starts, draws or fits one model, so two run at a time, on half the cores
    # each. But a study may need all the memory, and whoever sets the number of workers means it.
    alone = is_study(given.get("cohort", "")) or {"GALENB_JOBS", "GALENB_SCHEDULER"} & os.environ.keys()
    cores = None if alone or len(due) <= FEW else max(1, joblib.cpu_count() // AT_A_TIME)
    queue = runs if alone else sorted(runs, key=lambda run: run.name[:2] not in SLOWEST)

    def attempt(run: Run) -> None:
        if failed.is_set():
            return
        try:
            _say(f"[{queue.index(run) + 1}/{len(queue)}] {run.name} ...")
            outcome = _execute_and_keep(run, sources, folders, refresh, cores) if run in due else "unchanged"
            _say(f"{run.name}: {outcome}")
        except BaseException:
            failed.set()
            raise

    try:
        with ThreadPool(1 if alone else AT_A_TIME) as pool:
            pool.map(attempt, queue, chunksize=1)
    except ValueError:
        _build_report(sources, folders)  # with what has finished, and the earlier pages of the rest
        raise
    for kept in folders.runs.glob("*.ipynb"):  # a further run that is no longer asked for
        if kept.name[:2] in {run.name[:2] for run in runs} and kept.stem not in {run.name for run in runs}:
            kept.unlink()
    return _build_report(sources, folders)


def plan(given: dict[str, str], only: Sequence[str], sources: Sources) -> list[Run]:
    """The runs that these arguments ask for. A parameter that none of them has is an error."""
    paths = {path.name[:2]: path for path in sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))}
    for number in only:
        if number not in paths:
            raise ValueError(f"There is no notebook {number}; choose from {' '.join(paths)}.")
    declared = {path: _defaults(path) for number, path in paths.items() if number in only or not only}
    known = {name for defaults in declared.values() for name in defaults} | {"full"}
    if not given.get("also") or any(path.name[:2] in FURTHER_RUNS for path in declared):
        known.add("also")
    for name in given.keys() - known:
        which = f"None of the chosen notebooks ({' '.join(only)})" if only else "No notebook"
        raise ValueError(f"{which} has a parameter {name!r}.{nearest(name, known)}")
    if is_study(given.get("cohort", "")):
        given = dict.fromkeys(COHORT_PARAMETERS, "") | given | {"cohort": str(locate(given["cohort"]))}

    runs = []
    for path, defaults in declared.items():
        parameters = _typed(given, defaults)
        runs.append(Run(path.stem, path, parameters, is_last=path == max(declared)))
        further = []
        if path.name[:2] in FURTHER_RUNS and "also" in given:
            further = _names(given["also"])
        elif "cohort" not in given:
            further = [name for name in FURTHER_RUNS.get(path.name[:2], []) if sources.fingerprint(name)][:1]
        for other in further:
            alone = {"cohort": other} | ({"others": ""} if "others" in defaults else {})
            runs.append(Run(f"{path.stem}.{slug(Path(other).stem)}", path, parameters | alone))
    return runs


def _say(line: str) -> None:
    """Print a line in one piece, so that another thread's cannot land inside it."""
    print(f"{line}\n", end="", flush=True)


def _is_up_to_date(run: Run, sources: Sources, folders: Folders) -> bool:
    kept = _read_kept(folders.runs / f"{run.name}.ipynb")
    return kept is not None and _still_holds(kept.metadata.galenb, sources.record(run))


def _execute_and_keep(run: Run, sources: Sources, folders: Folders, refresh: bool, cores: int | None) -> str:
    """Execute the run, keep its notebook, and say how long that took."""
    file = folders.runs / f"{run.name}.ipynb"
    record = sources.record(run)
    began = time.time()
    cache = folders.private / "cache" / record["key"]
    parameters = run.parameters | (
        {"cache": str(cache)} if "cache" in papermill.inspect_notebook(str(run.path)) else {}
    )
    notebook, modules = execute(run.path, parameters, folders.failed / file.name, cores)
    if versions.edited(sources.files + modules, since=sources.began):
        record["key"] = ""  # nobody can say which version ran

    if refresh and run.name == run.path.stem:
        write_text(run.path, nbformat.writes(outputs.without_print_files(notebook)) + "\n")

    watched = modules + (folders.written_since(began) if run.is_last else [])
    notebook.metadata["galenb"] = record | {"watched": list(map(str, watched)), "digest": versions.digest(watched)}
    write_text(file, nbformat.writes(notebook))
    shutil.rmtree(cache, ignore_errors=True)  # it was only for carrying on, had the run been killed
    return f"{time.time() - began:.0f} s"


def _build_report(sources: Sources, folders: Folders) -> Path:
    entries = []
    for file in sorted(folders.runs.glob("*.ipynb"), key=lambda file: file.stem):
        if notebook := _read_kept(file):
            record = notebook.metadata.pop("galenb")
            run = Run(file.stem, NOTEBOOKS / record["notebook"], dict(record["given"]))
            try:
                current = run.path.exists() and _still_holds(record, sources.record(run))
            except ValueError:  # its study or its models can no longer be read
                current = False
            restate_parameters(notebook, _without_folders(run.parameters))
            entries.append(Entry(run.name, notebook, _without_folders(record["parameters"]), record["data"], current))
    return book.build(entries, folders, sources.real, sources.unavailable)


def _without_folders(parameters: dict[str, Any]) -> dict[str, Any]:
    """Cut each path among the parameters down to its last part. The book may be shared, and folders tell too much."""
    public = dict(parameters)
    for name in parameters.keys() & {"cohort", "models"}:
        public[name] = Path(parameters[name]).name
    for name in parameters.keys() & COHORT_PARAMETERS:
        public[name] = ",".join(Path(source).name for source in _names(parameters[name]))
    return public


def _read_kept(file: Path) -> nbformat.NotebookNode | None:
    """A kept run, or None if it is absent or damaged."""
    try:
        notebook = nbformat.read(file, 4)
    except (FileNotFoundError, ValueError):
        return None
    return notebook if "galenb" in notebook.metadata else None


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def _defaults(path: Path) -> dict[str, Any]:
    """A notebook's parameters. The `cache` is the runner's to set."""
    declared = papermill.inspect_notebook(str(path))
    return {name: ast.literal_eval(about["default"]) for name, about in declared.items() if name != "cache"}


def _typed(given: dict[str, str], defaults: dict[str, Any]) -> dict[str, Any]:
    """The given parameters that a notebook has, each read as the type of its default."""
    typed: dict[str, Any] = {}
    for name in sorted(given.keys() & defaults.keys()):
        kind, text = type(defaults[name]), given[name]
        try:
            typed[name] = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            raise ValueError(f"Parameter {name} takes a value such as {defaults[name]!r}, not {text!r}.") from None
    return typed
