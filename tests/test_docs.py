"""The manual's examples run, and the links and names that it gives exist."""

import importlib
import inspect
import re
from functools import reduce
from pkgutil import resolve_name

import nbformat
import pytest

import galenb
from galenb.home import HOME, NOTEBOOKS
from galenb.report.manual import FURTHER_NAMES

PAGES = [HOME / "README.md", *sorted(HOME.glob("docs/*.md"))]
LOCAL_LINK = re.compile(r"\]\((?!http|#)([^)#]+)")
EXAMPLES = {page.name: re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")) for page in PAGES}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(name, monkeypatch):
    monkeypatch.chdir(HOME)
    exec(compile("\n".join(EXAMPLES[name]), name, "exec"), {})


PUBLIC = [getattr(galenb, name) for name in galenb.__all__] + [resolve_name(name) for name in FURTHER_NAMES]


def undescribed(function):
    """The parameters that have no entry in the docstring."""
    entries = re.findall(r"(?m)^([*\w]+(?:, [*\w]+)*)(?: : |$)", inspect.getdoc(function) or "")
    described = {name.lstrip("*") for entry in entries for name in entry.split(", ")}
    named = {name for name, one in inspect.signature(function).parameters.items() if one.kind != one.VAR_KEYWORD}
    return named - described - {"self"}


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_each_public_name_documents_its_parameters_and_has_an_example(public):
    assert ">>>" in inspect.getdoc(public).partition("Examples\n--------")[2]
    if inspect.isclass(public) and issubclass(public, Exception):
        return
    members = inspect.getmembers(public, inspect.isroutine) if inspect.isclass(public) else []
    methods = [method for name, method in members if name[0] != "_" and method.__module__.startswith("galenb")]
    assert {part.__name__: undescribed(part) for part in (public, *methods) if undescribed(part)} == {}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = LOCAL_LINK.findall(page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("file", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda file: file.stem)
def test_a_notebooks_links_lead_somewhere(file):
    """The book shows a link that leads nowhere as plain words, so it would not tell."""
    prose = "\n".join(cell.source for cell in nbformat.read(file, 4).cells if cell.cell_type == "markdown")
    assert [link for link in LOCAL_LINK.findall(prose) if not (NOTEBOOKS / link).exists()] == []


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
