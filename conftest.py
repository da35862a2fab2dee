"""Shared test set-up, and the tolerance with which nbval compares the output of non-convex solvers.

A notebook cell is compared exactly unless it has a tag such as `tolerance:0.02`. Then its words and whole numbers
must still match, and each decimal number may move by that share of the largest decimal number on its line, plus one
unit in its last place. A cell tagged `open-cohorts` depends on downloads, and is compared only when GALENB_DATA is set.
"""

import os
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import galenb
from galenb.experiments.toy import miniature

DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if hasattr(item, "cell"):
            item.compare_outputs = partial(_compare, item, item.compare_outputs)


def _compare(item: pytest.Item, exactly: Callable, fresh: list, stored: list) -> bool:
    fresh, stored = ([o for o in outputs if o.get("name") != "stderr"] for outputs in (fresh, stored))  # progress bars
    tags = dict(tag.partition(":")[::2] for tag in item.cell.metadata.get("tags", []))
    if "open-cohorts" in tags and not os.environ.get("GALENB_DATA"):
        return True
    if "tolerance" not in tags:
        return exactly(fresh, stored)
    tolerance = float(tags["tolerance"])
    old, new = _lines(stored), _lines(fresh)
    item.comparison_traceback = [
        f"stored: {a}\nfresh:  {b}" for a, b in zip(old, new, strict=False) if not _close(a, b, tolerance)
    ]
    if len(old) != len(new):
        item.comparison_traceback.append(f"{len(old)} lines stored, {len(new)} fresh")
    return not item.comparison_traceback


def _lines(outputs: list) -> list[str]:
    texts = [o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs]
    return [line for text in texts for line in text.splitlines()]


def _close(stored: str, fresh: str, tolerance: float) -> bool:
    a, b = DECIMAL.split(stored), DECIMAL.split(fresh)
    if [words.split() for words in a[::2]] != [words.split() for words in b[::2]]:
        return False
    allowed = tolerance * max((abs(float(x)) for x in a[1::2]), default=0)
    return all(
        abs(float(x) - float(y)) <= allowed + 1.01 * 10.0 ** Decimal(x).as_tuple().exponent
        for x, y in zip(a[1::2], b[1::2], strict=True)
    )


@pytest.fixture(autouse=True)
def _own_folders(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """No test reads a cache or writes into the checkout."""
    monkeypatch.setenv("GALENB_OUT", str(tmp_path))
    monkeypatch.setenv("GALENB_CACHE", "")
    monkeypatch.setenv("GALENB_JOBS", "1")


@pytest.fixture(scope="session")
def simulated() -> galenb.Cohort:
    return galenb.load("simulated")


@pytest.fixture(scope="session")
def toy() -> galenb.Cohort:
    """24 simulated subjects with 45 features in three modalities, and from no follow-ups to four."""
    cohort = miniature(galenb.load("simulated", n_subjects=24, n_snps=60, seed=3))
    return cohort.until(cohort.first + np.arange(24) % 5)
