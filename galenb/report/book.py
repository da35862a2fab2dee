"""Building the book: gather its sources, have Sphinx typeset them, and put the pages beside the downloads."""

import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import joblib

from galenb import versions
from galenb.files import write_bytes, write_text
from galenb.report import chapter, downloads, front, manual
from galenb.report.entry import Entry
from galenb.report.folders import Folders

THEME = Path(__file__).with_name("theme")

# A file in the report that matches one of these, and that a build does not write, is left from an earlier build.
OURS = (
    "tables/[0-9][0-9]_*.*",
    "figures/[0-9][0-9]_*.*",
    "notebooks/[0-9][0-9]_*.*",
    "docs/*.html",
    "papers.html",
    "_downloads/**/*",
    "_images/*",
    "_static/**/*",
)


def build(entries: list[Entry], folders: Folders, real: set[str], unavailable: Sequence[str]) -> Path:
    """Write the whole book in place of an earlier one, and return its first page.

    `real` holds the labels of the real cohorts, and `unavailable` the names of those that could not be downloaded.
    """
    sources = manual.sources()
    findings = front.source(entries, real, unavailable)
    own = next((entry for entry in entries if entry.is_of_a_study), None)
    if own:  # a study's book opens on that study, and the papers follow
        others = [entry for entry in entries if entry is not own]
        sources["index.ipynb"] = chapter.source(own, entries, _contents(others, ["papers"]))
        sources["papers.md"] = findings.encode()
    else:
        sources["index.md"] = f"{findings}\n\n{_contents(entries)}".encode()
    for entry in entries:
        sources[f"notebooks/{entry.name}.ipynb"] = chapter.source(entry, entries, is_copy=entry is own)

    files = typeset(sources, folders.book)
    for entry in entries:
        files |= downloads.files(entry)
    _publish(files, folders.report)
    return folders.report / "index.html"


def _contents(entries: list[Entry], first: Sequence[str] = ()) -> str:
    """Write the sidebar's tables of contents. Their order is also that of the previous and next links."""
    parts = {
        "Notebooks": [*first, *(f"notebooks/{entry.name}" for entry in entries if not entry.further)],
        "On other cohorts": [f"notebooks/{entry.name}" for entry in entries if entry.further],
        "Manual": manual.contents(),
    }
    tables = []
    for caption, pages in parts.items():
        if pages:
            tables.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"]))
    return "\n\n".join(tables)


def typeset(sources: Mapping[str, bytes], folder: Path) -> dict[str, bytes]:
    """Turn the sources into pages, by their addresses. The pages are kept in `folder`, and reused while they hold."""
    made_by = [versions.digest(versions.package_files() + sorted(THEME.glob("*.css"))), versions.libraries()]
    stamp = folder / "stamp"
    pages = _read_all(folder / "html")
    if stamp.exists() and stamp.read_text() == joblib.hash([made_by, sources, pages]):
        return pages

    print("Building the book ...", flush=True)
    shutil.rmtree(folder, ignore_errors=True)  # so that no word of an earlier page stays in the search index
    for address, content in sources.items():
        write_bytes(folder / "source" / address, content)
    options = ["--quiet", "--jobs", "auto", "--conf-dir", str(THEME), "--doctree-dir", "doctrees"]
    with (folder / "sphinx.log").open("w") as log:
        done = subprocess.run([sys.executable, "-m", "sphinx", *options, "source", "html"], cwd=folder, stderr=log)
    if done.returncode:
        raise ValueError(f"Sphinx could not build the book. The runs are kept, and its messages are in {log.name}")

    pages = _read_all(folder / "html")
    write_text(stamp, joblib.hash([made_by, sources, pages]))
    return pages


def _read_all(folder: Path) -> dict[str, bytes]:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _publish(files: Mapping[str, bytes], report: Path) -> None:
    """Write the book's files, and remove those of an earlier book. Studies' books and a user's own files stay."""
    for address, content in files.items():
        write_bytes(report / address, content)
    for pattern in OURS:
        for file in report.glob(pattern):
            if file.is_file() and file.relative_to(report).as_posix() not in files:
                file.unlink()
