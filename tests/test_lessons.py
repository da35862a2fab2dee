"""What makes the notebooks fit to learn from: exercises, checks that explain themselves, a glossary and pictures."""

import ast
import re

import nbformat
import numpy as np
import pandas as pd
import pytest
from ipywidgets import IntSlider

from galenb.datasets.toy import four_subjects, three_stages
from galenb.errors import NotApplicable
from galenb.experiments.intervals import Interval
from galenb.home import HOME, NOTEBOOKS
from galenb.plots import canvas, ideas
from galenb.report import sliders
from galenb.report.words import in_words
from galenb.study import census

CELLS = {path.name[:2]: nbformat.read(path, 4).cells for path in sorted(NOTEBOOKS.glob("*.ipynb"))}


def checks(cell):
    return [node for node in ast.walk(ast.parse(cell.source)) if isinstance(node, ast.Assert)]


@pytest.mark.parametrize("number", [f"{number:02}" for number in range(2, 11)])
def test_a_lesson_has_an_answer_and_ends_with_exercises_whose_solutions_check_themselves(number):
    *cells, _ = CELLS[number]
    (start,) = [k for k, cell in enumerate(cells) if "## Exercises" in cell.source]
    assert any("## The answer" in cell.source for cell in cells[: start + 1])
    questions, solutions = cells[start::2], cells[start + 1 :: 2]
    assert len(questions) == len(solutions) in (2, 3)
    assert all(cell.cell_type == "markdown" for cell in questions)
    assert all("solution" in cell.metadata.tags and checks(cell) and cell.outputs for cell in solutions)


@pytest.mark.parametrize("number", CELLS)
def test_a_failed_check_says_what_it_checked(number):
    code = [cell for cell in CELLS[number] if cell.cell_type == "code"]
    assert [ast.unparse(check) for cell in code for check in checks(cell) if check.msg is None] == []


def test_the_glossary_has_every_abbreviation_of_the_prose():
    prose = " ".join(cell.source for cells in CELLS.values() for cell in cells if cell.cell_type == "markdown")
    prose = re.sub(r"`.*?`|\$\$.*?\$\$|\$.*?\$", "", prose, flags=re.DOTALL)
    used = set(re.findall(r"\b(k?[A-Z][A-Z2]+)s?\b", prose)) - {"II", "III", "CSV"}
    glossary = set(re.findall(r"\w+", (HOME / "docs" / "glossary.md").read_text("utf-8")))
    assert len(used) > 25 and used - glossary == set()


def test_gales_picture_drops_each_baseline_on_its_own_axis():
    four = four_subjects()
    visits = four.features.set_axis(four.subjects[four.owner])
    across, up = np.eye(2)[:, :, None]
    figure = ideas.projections(visits, across, np.array([across, up, up, across]))
    numbers = [text.get_text() for text in figure.axes[2].get_legend().texts]
    assert numbers == ["$y_A$ = -2.7", "$y_B$ = -1.9", "$y_C$ = 2.6", "$y_D$ = 2.8"]


def test_dimls_picture_counts_neighbours_under_the_metric_that_it_is_given():
    subjects = three_stages()
    subjects["position"] = pd.factorize(subjects.stage)[0] / 10
    only_the_stage = pd.DataFrame(np.diag([1e-6, 1]), columns=["head size", "position"])
    _, plain, learned = ideas.neighbourhoods(subjects, only_the_stage, 10, 0).axes
    assert re.findall(r"\d+", learned.texts[0].get_text()) == ["10", "10", "100"]
    assert int(re.findall(r"\d+", plain.texts[0].get_text())[-1]) < 70


def test_a_slider_redraws_its_picture(monkeypatch):
    drawn, shown = [], []

    def draw(k):
        drawn.append(k)
        return canvas()[0]

    monkeypatch.setattr(sliders, "display", lambda data, raw: shown.append(data))
    slider = IntSlider(3)
    sliders.movable(draw, k=slider)
    slider.value = 7
    assert drawn == [3, 7] and "JupyterLab" in shown[0]["text/plain"]


def test_a_sentence_shows_on_which_side_of_zero_a_limit_lies():
    assert in_words("A", "B", Interval(1, 0.04, 2)) == "A beats B by 1.00 points (0.04 to 2.00)"
    assert "between -0.04 and +2.00" in in_words("A", "B", Interval(1, -0.04, 2))
    assert "cannot be told" in in_words("A", "B", Interval(0, 0, 0))


def test_patterns_of_visits_are_counted_and_rare_ones_left_out(simulated):
    complete = simulated[simulated.n_visits == 5][:14]
    kept = np.repeat([4, 1, 2], [6, 5, 3])  # follow-ups
    table = census.patterns(complete.until(complete.first + kept))
    assert table.to_numpy(int).tolist() == [[1, 1, 1, 1, 1, 6], [1, 1, 0, 0, 0, 5]]
    assert table.columns.tolist() == ["0", "0.5", "1", "2", "3", "subjects"]
    with pytest.raises(NotApplicable, match="No pattern"):
        census.patterns(complete[:4])
