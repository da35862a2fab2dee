"""The manual's examples run, and the links and names that it gives exist."""

import importlib
import inspect
import re
from functools import reduce

import nbformat
import pytest

import galenb
from galenb.experiments.stage_benchmark import progression_benchmark, staging_benchmark
from galenb.gale.paper import Algorithm3
from galenb.gale.path import path
from galenb.gale.reweighting import reweight
from galenb.home import HOME, NOTEBOOKS
from galenb.io.conform import conform, describe
from galenb.metric.features import diml_features, staging_features

PAGES = [HOME / "README.md", *sorted(HOME.glob("docs/*.md"))]
LOCAL_LINK = re.compile(r"\]\((?!http|#)([^)#]+)")
EXAMPLES = {page.name: re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")) for page in PAGES}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(name, monkeypatch):
    monkeypatch.chdir(HOME)
    exec(compile("\n".join(EXAMPLES[name]), name, "exec"), {})


PUBLIC = [getattr(galenb, name) for name in galenb.__all__]
PUBLIC += [staging_benchmark, progression_benchmark, staging_features, diml_features, conform, describe, path]
PUBLIC += [Algorithm3, reweight]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_each_public_name_documents_its_parameters_and_has_an_example(public):
    text = inspect.getdoc(public)
    assert ">>>" in text.partition("Examples\n--------")[2]
    if not (inspect.isclass(public) and issubclass(public, Exception)):
        described = {name for names in re.findall(r"(?m)^(\w+(?:, \w+)*)(?: : |$)", text) for name in names.split(", ")}
        named = [name for name, one in inspect.signature(public).parameters.items() if one.kind != one.VAR_KEYWORD]
        assert set(named) <= described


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
