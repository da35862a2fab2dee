"""Running one notebook with papermill, in a kernel of its own."""

import io
import logging
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
import papermill
from IPython import get_ipython
from nbclient.exceptions import DeadKernelError
from papermill.translators import PythonTranslator
from traitlets.config import Config

from galenb import versions
from galenb.experiments.progress import FOR_A_TERMINAL, WIDGET_VIEW
from galenb.files import write_text

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
FOLDED = {"source_hidden": True, "outputs_hidden": True}  # as JupyterLab shows an exercise's solution


def execute(
    path: Path, parameters: dict[str, Any], draft: Path, cores: int | None
) -> tuple[nbformat.NotebookNode, list[Path]]:
    """The executed notebook, and the modules of the user's own that it loaded.

    A traceback may quote data, so a notebook that fails is left at `draft`, which must be private. Its
    experiments get this many `cores`, or with None as many as they would take.
    """
    draft.parent.mkdir(parents=True, exist_ok=True)
    # No copy keeps the `cache`, so that whoever edits one and runs it computes afresh.
    without_cache = {name: value for name, value in parameters.items() if name != "cache"}
    try:
        with tempfile.TemporaryDirectory() as folder:
            listing = Path(folder, "modules")
            start = f"from {__name__} import prepare_kernel; prepare_kernel({str(listing)!r}, {cores})"
            notebook = papermill.execute_notebook(
                path,
                draft,
                parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr if sys.stderr.isatty() else _Notices(),
                config=Config(KernelManager={"transport": "ipc", "ip": f"{folder}/kernel"}),  # on no network port
                extra_arguments=["--IPKernelApp.log_level=CRITICAL", f"--IPKernelApp.code_to_run={start}"],
            )
            modules = [Path(line) for line in listing.read_text().splitlines()]
    except papermill.PapermillExecutionError as error:
        failed = nbformat.read(draft, 4)
        restate_parameters(failed, without_cache)
        write_text(draft, nbformat.writes(failed))
        where = f"{path.name} failed in cell [{error.exec_count}], which begins: {error.source.splitlines()[0]}"
        raise ValueError(f"{where}\n{error.ename}: {error.evalue}\nThe traceback is in {draft}") from None
    except DeadKernelError:
        raise ValueError(f"The kernel of {path.name} died, perhaps for want of memory.") from None
    draft.unlink()
    restate_parameters(notebook, without_cache)
    return _tidied(notebook), modules


def prepare_kernel(listing: str, cores: int | None) -> None:
    """Called in the kernel as it starts: after each cell, write down which of the user's modules are loaded."""

    def write(_: object) -> None:
        Path(listing).write_text("\n".join(map(str, versions.own_modules())))

    if cores:
        os.environ["GALENB_JOBS"] = str(cores)
    get_ipython().events.register("post_run_cell", write)
    get_ipython().meta[FOR_A_TERMINAL] = True
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # a kernel may report its own loose ends as it shuts down


class _Notices(io.TextIOBase):
    """Passes a notebook's warnings on to a log file, without its progress bars, which redraw their line."""

    def write(self, text: str) -> int:
        return sys.stderr.write("".join(re.findall(r"[^\r\n]+\n", text)))

    def flush(self) -> None:
        sys.stderr.flush()


def restate_parameters(notebook: nbformat.NotebookNode, parameters: dict[str, Any]) -> None:
    """Make the cell that papermill injected set just these parameters. With none, the cell goes."""
    for cell in notebook.cells.copy():
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.source = PythonTranslator.codify(parameters).strip()
            if not parameters:
                notebook.cells.remove(cell)


def _tidied(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Without what differs from run to run, such as timings, progress bars and widgets, or the sign of an early end."""
    notebook.metadata = nbformat.from_dict(KERNEL | {"language_info": {"name": "python"}})
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        cell.metadata = nbformat.from_dict({"tags": tags} if tags else {})
        if "solution" in tags:
            cell.metadata.jupyter = FOLDED

    executed = [cell for cell in notebook.cells if cell.get("execution_count")]
    for count, cell in enumerate(executed, 1):
        cell.execution_count = count
        for output in cell.outputs:
            output.get("data", {}).pop(WIDGET_VIEW, None)  # a widget needs its kernel, so only its sentence stays
            if "execution_count" in output:
                output.execution_count = count
        cell.outputs = [output for output in cell.outputs if output.get("data") or output.get("name") == "stdout"]
    return notebook
