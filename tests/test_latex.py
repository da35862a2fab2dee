"""Every table's LaTeX compiles with booktabs alone, fits the page, and loses no cell."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import galenb
from galenb.home import NOTEBOOKS
from galenb.report import latex

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def complaints(folder, tables):
    """What pdflatex says has failed, or sticks out of the page."""
    document = [r"\documentclass{article}\usepackage{booktabs}\begin{document}", *tables, r"\end{document}"]
    (folder / "all.tex").write_text("\\clearpage\n".join(document))
    subprocess.run(["pdflatex", "-interaction=batchmode", "-draftmode", "all.tex"], cwd=folder, capture_output=True)
    log = (folder / "all.log").read_text(errors="replace")
    return re.findall(r"(?m)^(?:! |Overfull|Missing character|LaTeX Warning: Float too large).*", log)


def large_table():
    numbers = pd.DataFrame(np.arange(150 * 30).reshape(150, 30) + 0.5).add_prefix("measure number ")
    return numbers.set_axis([f"row{i}" for i in range(150)]).reset_index(names="name")


def test_a_large_table_is_cut_into_parts_that_keep_every_number_beside_its_name():
    table = large_table()
    source = latex.table(table, 1, "Large.")
    found = {}
    for name, numbers in re.findall(r"(?m)^(row\d+) & (.*) \\\\$", source):
        found.setdefault(name, []).extend(map(float, numbers.split(" & ")))
    assert found == table.set_index("name").T.to_dict("list")
    assert source.count("Continued") == source.count(r"\begin{table}") - 1 > 3


@needs_pdflatex
def test_the_notebooks_tables_fit_the_page(tmp_path):
    tables = [table for path in NOTEBOOKS.glob("*.ipynb") for table in galenb.read_tables(path).values()]
    assert len(tables) > 50
    assert complaints(tmp_path, [latex.table(table, 3, table.attrs["caption"]) for table in tables]) == []


@needs_pdflatex
def test_awkward_tables_fit_the_page(tmp_path):
    characters = [chr(code) for code in (*range(0x500), *range(0x1E00, 0x2300), 0x8111, 0x1F9E0)]
    words = ["W" * 200, "[1] *", r"\input{x} % $ & #", "脑" * 30, "many words " * 40, "@" * 40]
    tables = [
        large_table(),
        pd.DataFrame({"character": characters, "eight times": [8 * character for character in characters]}),
        pd.DataFrame([words] * 3, columns=words),
        pd.DataFrame({"empty": []}),
        pd.DataFrame(),
    ]
    assert complaints(tmp_path, [latex.table(table, 1, " ".join(words[:4])) for table in tables]) == []
    assert complaints(tmp_path, [large_table().to_latex(index=False)])  # so the log does tell of a misfit
