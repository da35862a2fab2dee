"""Running the notebooks in order with papermill. One whose code, parameters and data are unchanged is not run again."""

import ast
import io
import os
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from galenb.datasets.download import Unavailable
from galenb.errors import nearest
from galenb.files import write_text
from galenb.home import DATA, NOTEBOOKS
from galenb.io import is_study
from galenb.report import site
from galenb.report.folders import Folders
from galenb.report.page import open_cohort

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}


def run_all(given: dict[str, str], only: Sequence[str] = (), refresh: bool = False) -> Path:
    """Run the notebooks with these parameters, as typed, and return the report's first page."""
    paths = {path.name[:2]: path for path in sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))}
    if unknown := [number for number in only if number not in paths]:
        raise ValueError(f"There is no notebook {unknown[0]}; choose from {' '.join(paths)}.")
    declared = {number: _defaults(path) for number, path in paths.items()}
    names = {name for defaults in declared.values() for name in defaults}
    for name in given.keys() - names:
        raise ValueError(f"No notebook has a parameter {name!r}.{nearest(name, names)}")
    if is_study(given.get("cohort", "")):
        given = {"also": ""} | given | {"cohort": str(Path(given["cohort"]).resolve())}
    if "cohort" in given:
        open_cohort(given["cohort"])  # a bad study stops here, before any fit
    chosen = {n: _typed(given, declared[n]) for n in paths if n in only or not only}
    folders = Folders.of(given.get("cohort", ""))
    for folder in (folders.report, folders.private):
        for draft in (*folder.glob(".*.draft"), *folder.glob("*/.*.draft")):  # left by a run that was killed
            draft.unlink()
    files = sorted([*Path(__file__).parents[1].rglob("*.py"), *DATA.rglob("*.*")])
    code = joblib.hash([[file.read_bytes() for file in files if file.suffix != ".pyc"], site.versions()])

    for count, (number, parameters) in enumerate(chosen.items(), 1):
        path, began = paths[number], time.perf_counter()
        print(f"[{count}/{len(chosen)}] {path.stem} ...", end=" ", flush=True)
        settings = declared[number] | parameters
        sources = [settings["cohort"], *map(str.strip, settings.get("also", "").split(","))]
        record = {"parameters": settings, "data": dict(filter(None, map(_fingerprint, filter(None, sources))))}
        cells = [cell.source for cell in nbformat.read(path, 4).cells]
        stamp, key = folders.private / "runs" / number, joblib.hash([code, cells, repr(record)])
        page = folders.report / "notebooks" / f"{path.stem}.html"
        if page.exists() and stamp.exists() and stamp.read_text() == key and not (refresh or settings.get("models")):
            print("unchanged")
            continue
        for stale in (stamp, *folders.report.glob(f"*/{number}_*")):
            stale.unlink(missing_ok=True)
        notebook = _execute(path, parameters, folders)
        if refresh:
            write_text(path, nbformat.writes(notebook) + "\n")
        notebook.metadata["galenb"] = record
        site.write_notebook(notebook, page)
        write_text(stamp, key)
        print(f"{time.perf_counter() - began:.0f} s")
    return site.write_index(folders.report)


def _defaults(path: Path) -> dict[str, Any]:
    return {name: ast.literal_eval(p["default"]) for name, p in papermill.inspect_notebook(str(path)).items()}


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


@cache
def _fingerprint(source: str) -> tuple[str, str] | None:
    try:
        cohort = open_cohort(source)
    except Unavailable:
        return None
    return cohort.about.label, cohort.fingerprint


class _Notices(io.TextIOBase):
    """Passes a notebook's warnings on to a log file, without its progress bars, which redraw their line."""

    def write(self, text: str) -> int:
        return sys.stderr.write("".join(re.findall(r"[^\r\n]+\n", text)))

    def flush(self) -> None:
        sys.stderr.flush()


def _execute(path: Path, parameters: dict[str, Any], folders: Folders) -> nbformat.NotebookNode:
    """The executed notebook, less its progress bars and timings. A traceback may quote data, so it stays private."""
    draft = folders.private / "runs" / path.name
    draft.parent.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")  # joblib tidies up after a kernel, and says so
    try:
        with tempfile.TemporaryDirectory() as sockets:  # the kernel listens there, and on no network port
            options = {"transport": "ipc", "ip": f"{sockets}/kernel"}
            notebook = papermill.execute_notebook(
                path,
                draft,
                parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr if sys.stderr.isatty() else _Notices(),
                config=Config(KernelManager=options),
                extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
            )
    except papermill.PapermillExecutionError as error:
        where = f"{path.name} failed in cell [{error.exec_count}], which begins: {error.source.splitlines()[0]}"
        raise ValueError(f"{where}\n{error.ename}: {error.evalue}\nThe traceback is in {draft}") from None
    except DeadKernelError:
        raise ValueError(f"The kernel of {path.name} died, perhaps for want of memory. See {draft}") from None
    draft.unlink()
    notebook.metadata = nbformat.from_dict(KERNEL | {"language_info": {"name": "python"}})
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({"tags": tags} if (tags := cell.metadata.get("tags")) else {})
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook
