"""The threads of numerical libraries."""

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from galenb import threads
from galenb.home import PACKAGE


def test_l_bfgs_runs_on_one_thread():
    """On more, NumPy's and SciPy's threads get in each other's way."""
    seen = set()

    def parabola(x):
        seen.update(pool["num_threads"] for pool in threadpool_info())
        return (x[0] - 3) ** 2

    with threadpool_limits(2):
        assert threads.l_bfgs(parabola, [0.0]).x == pytest.approx([3])
    assert seen == {1}


def test_no_other_module_calls_l_bfgs_itself():
    assert [file.name for file in PACKAGE.rglob("*.py") if "L-BFGS-B" in file.read_text("utf-8")] == ["threads.py"]


def test_a_serial_blas_from_another_package_does_not_take_the_threads_away(monkeypatch):
    monkeypatch.setattr(ThreadpoolController, "info", lambda self: [{"num_threads": 2}, {"num_threads": 1}])
    with threads.shared_out(worthwhile=True) as each:
        assert each is not map
