"""One executed notebook, as the book knows it."""

import re
from dataclasses import dataclass
from typing import Any

import nbformat

from galenb.io import is_study
from galenb.report import outputs
from galenb.report.folders import slug

YOUR_COHORT = "12"


@dataclass(frozen=True)
class Result:
    """A table, a figure or a finding, with the name that its files and its place on the page have."""

    stem: str
    item: dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """One executed notebook, and what it was made from."""

    name: str  # the notebook's, with the cohort's after a dot if this is a further run
    notebook: nbformat.NotebookNode
    parameters: dict[str, Any]
    data: dict[str, str]  # each cohort's label and hash
    current: bool  # whether the code and the data are still those that made it

    @property
    def number(self) -> str:
        """The notebook's two digits."""
        return self.name[:2]

    @property
    def further(self) -> str:
        """The short name of a further run's cohort. A main run has none."""
        return self.name.partition(".")[2]

    @property
    def is_of_a_study(self) -> bool:
        """Whether it is the notebook about a user's own cohort, and was run on a study file."""
        return self.number == YOUR_COHORT and is_study(self.parameters.get("cohort", ""))

    @property
    def page(self) -> str:
        """The address of its page, from the top of the book."""
        return f"notebooks/{self.name}.html"

    @property
    def heading(self) -> str:
        """The heading on the notebook's first line. A notebook that a reader adds may have none."""
        first = self.notebook.cells[0]
        if first.cell_type != "markdown" or not first.source.startswith("# "):
            return ""
        return first.source.partition("\n")[0].removeprefix("# ")

    @property
    def title(self) -> str:
        """The notebook's heading, followed by the cohort if this is a further run."""
        heading = self.heading or self.name.partition(".")[0]
        if not self.further:
            return heading
        # A title passes through Markdown, the theme and the search page, so of a user's name it keeps only the words.
        words = re.findall(r"[^\W_]+(?:-[^\W_]+)*", " ".join(self.data))
        return f"{heading}, on {' '.join(words)}"

    def results(self, kind: str) -> list[Result]:
        """List its items of one kind, in order. No two have the same stem."""
        found: dict[str, dict[str, Any]] = {}
        for name, item in outputs.carried(self.notebook, kind).items():
            cohort = slug(item["cohort"]) or self.further
            parts = [self.number, slug(name), cohort, "" if self.current else "out-of-date"]
            found[outputs.unused("_".join(filter(None, parts)), found, "_")] = item
        return [Result(stem, item) for stem, item in found.items()]

    def address(self, result: Result) -> str:
        """Give the address of a result's place on the page, from the top of the book."""
        return f"{self.page}#{anchor(result)}"


def anchor(result: Result) -> str:
    """Name a result's place on its page. A table and a figure may share a stem, so the kind is a part of it."""
    return f"{result.item['kind']}-{result.stem}"
