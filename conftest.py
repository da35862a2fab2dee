"""Shared test set-up. nbval compares a notebook's outputs as `nbval_comparison.py` says.

A cell tagged `open-cohorts` depends on downloads, and is compared only when GALENB_DATA is set. One tagged
`versions` prints those of this installation, and is run but not compared.
"""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import galenb
from galenb.datasets.toy import miniature
from nbval_comparison import differences


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if hasattr(item, "cell"):
            item.compare_outputs = partial(_compare, item)
        if isinstance(item, pytest.DoctestItem) and ".experiments." in item.name:
            item.add_marker(pytest.mark.slow)


def _compare(item: pytest.Item, fresh: list, stored: list) -> bool:
    tags = dict(tag.partition(":")[::2] for tag in item.cell.metadata.get("tags", []))
    if "versions" in tags or ("open-cohorts" in tags and not os.environ.get("GALENB_DATA")):
        return True
    allowed = {name: float(tags.get(name, 0)) for name in ("tolerance", "margin")}
    item.comparison_traceback = differences(stored, fresh, **allowed)
    return not item.comparison_traceback


@pytest.fixture(autouse=True)
def _own_folders(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """No test writes into the checkout."""
    monkeypatch.setenv("GALENB_OUT", str(tmp_path))
    monkeypatch.setenv("GALENB_JOBS", "1")


@pytest.fixture(scope="session")
def program() -> Callable[[str], str]:
    """Find a program that a test needs. Without it the test is skipped, except under CI."""

    def find(name: str) -> str:
        found = shutil.which(name)
        if not found and not os.environ.get("CI"):
            pytest.skip(f"{name} is not installed")
        assert found, f"CI needs {name}"
        return found

    return find


@pytest.fixture(scope="session")
def simulated() -> galenb.Cohort:
    return galenb.load("simulated")


@pytest.fixture(scope="session")
def toy() -> galenb.Cohort:
    """24 simulated subjects with 45 features in three modalities, and from no follow-ups to four."""
    cohort = miniature(galenb.load("simulated", n_subjects=24, n_snps=60, seed=3))
    return cohort.until(cohort.first + np.arange(24) % 5)
