"""The manual's examples run, and the links and names that it gives exist."""

import doctest
import importlib
import re
from functools import reduce

import nbformat
import pytest

from galenb.home import HOME, NOTEBOOKS

PAGES = [HOME / "README.md", *sorted(HOME.glob("docs/*.md"))]
EXAMPLES = {page.name: re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")) for page in PAGES}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(name, monkeypatch):
    monkeypatch.chdir(HOME)
    exec(compile("\n".join(EXAMPLES[name]), name, "exec"), {})


@pytest.mark.parametrize(
    "module",
    [
        "about",
        "cohort",
        "datasets",
        "errors",
        "io",
        "io.conform",
        "io.models",
        "metric.features",
        "prepare",
        "trajectory.forecaster",
        "trajectory.stager",
        "trajectory.summary",
    ],
)
def test_the_docstrings_examples_give_what_they_show(module):
    failed, tried = doctest.testmod(importlib.import_module(f"galenb.{module}"))
    assert tried > 0 == failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_equation_map_names_real_sections_functions_and_tests():
    tests = "".join(file.read_text("utf-8") for file in HOME.glob("tests/test_*.py"))
    rows = re.findall(
        r"(?m)^\| [^|]+ \| (\d\d), ([^|]+) \| ([^|]+) \| ([^|]+) \|$", (HOME / "docs/equations.md").read_text("utf-8")
    )
    assert len(rows) >= 25
    for number, section, functions, checks in rows:
        cells = nbformat.read(next(NOTEBOOKS.glob(f"{number}_*")), 4).cells
        assert any(f"## {section}" in cell.source for cell in cells), section
        assert all(f"def {name}(" in tests for name in re.findall("`(.+?)`", checks)), checks
        for name in re.findall("`(.+?)`", functions):
            package, module, *rest = name.split(".")
            assert reduce(getattr, rest, importlib.import_module(f"galenb.{package}.{module}"))
