"""The comparison that nbval uses can fail, and does for a result that has moved."""

from copy import deepcopy

import nbformat
import pytest

from galenb.home import NOTEBOOKS
from galenb.report import outputs
from nbval_comparison import DECIMAL, close, differences


@pytest.mark.parametrize(
    ("stored", "fresh", "tolerance", "margin", "expected"),
    [
        ("RMSE  1.23", "RMSE 1.24", 0, 0, True),
        ("RMSE 1.23", "RMSE 1.25", 0, 0, False),
        ("90.0 2.0", "95.0 2.1", 0.1, 0, True),
        ("90.0 2.0", "90.0 4.0", 0.1, 0, False),  # a large neighbour lends a small number no slack
        ("+0.1", "-0.3", 0, 0.5, True),
        ("+0.1", "-0.7", 0, 0.5, False),
        ("held 1.0", "unclear 1.0", 1, 1, False),
        ("3 of 36", "4 of 36", 1, 1, False),
        ("1.0e-08", "1.0e-06", 0.1, 0, False),
        ("1.0 2.0", "1.0 nan", 1, 1, False),
    ],
)
def test_each_number_has_its_own_tolerance(stored, fresh, tolerance, margin, expected):
    assert close(stored, fresh, tolerance, margin) == expected


def test_a_missing_line_differs_and_a_progress_bar_does_not():
    stored = [{"name": "stdout", "text": "a\nb\n"}]
    assert differences(stored, [{"name": "stdout", "text": "a\n"}])
    assert not differences(stored, [{"name": "stderr", "text": "50%"}, *stored])


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_every_cell_would_notice_its_figures_moving_by_a_quarter(path):
    """So no cell's tags allow more than its results are worth, whether it shows them or only keeps them."""
    for cell in nbformat.read(path, 4).cells:
        tags = dict(tag.split(":") for tag in cell.metadata.get("tags", []) if ":" in tag)
        for output in cell.get("outputs", []):
            broken = deepcopy(output)
            item = broken.get("metadata", {}).get(outputs.KEY, {})
            if item.get("kind") != "table":
                continue
            item["content"] = DECIMAL.sub(lambda number: str(1.25 * float(number[0])), item["content"])
            if item["shown"]:
                text = broken.data["text/plain"]
                broken.data["text/plain"] = DECIMAL.sub(lambda number: f"{1.25 * float(number[0]):.9f}", text)
            if item["digits"] and DECIMAL.search(item["content"]):  # whole numbers must match in any case
                assert differences([output], [broken], **{name: float(x) for name, x in tags.items()}), item["name"]
