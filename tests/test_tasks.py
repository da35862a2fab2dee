"""Stored, parallel and interrupted work gives the same table."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from galenb.experiments import tasks
from galenb.files import replacing

SEARCH = """
import galenb
from galenb.experiments import enrichment, search, toy
cohort = toy.miniature(galenb.load("simulated", n_subjects=24, n_snps=24), width=8)
found = search.search(enrichment.prediction(cohort, "last"), [3], [0.01, 1])
"""
calls = []


def noted(x):
    calls.append(x)
    return x


def search():
    exec(SEARCH, scope := {})
    return scope["found"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GALENB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def wait_for_some(cache):
    deadline = time.monotonic() + 120
    while len(list(cache.glob("*.pickle"))) < 2:
        assert time.monotonic() < deadline, "no result was stored"
        time.sleep(0.005)


def test_a_result_is_kept_under_its_data_parameters_and_code(cache, toy, monkeypatch):
    calls.clear()
    assert tasks.run(noted, [(1,), (2,), (1,)]) == tasks.run(noted, [(1,), (2,), (1,)]) == [1, 2, 1]
    assert calls == [1, 2]
    for cohort in (toy, toy[:], toy[1:]):
        tasks.run(noted, [(cohort,)])
    assert len(calls) == 4
    monkeypatch.setattr(tasks, "code_version", lambda: "edited")
    tasks.run(noted, [(1,)])
    assert len(calls) == 5


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (file := tmp_path / "table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(file) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [("table.csv", "old")]


@pytest.mark.slow
def test_a_killed_search_carries_on_to_the_same_table(cache, monkeypatch):
    process = subprocess.Popen([sys.executable, "-c", SEARCH])
    wait_for_some(cache)
    process.kill()
    process.wait()
    kept = {file: file.stat().st_mtime_ns for file in cache.glob("*.pickle")}
    resumed = search()
    assert len(kept) < len(list(cache.glob("*.pickle")))
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in kept.items())
    monkeypatch.setenv("GALENB_CACHE", "")
    pd.testing.assert_frame_equal(resumed, search(), check_exact=True)


@pytest.mark.slow
def test_a_search_that_loses_a_dask_worker_gives_the_same_table(cache, monkeypatch):
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster, set_as_default=False) as client:
            victim = min(client.run(os.getpid).values())
        monkeypatch.setenv("GALENB_SCHEDULER", cluster.scheduler_address)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(search)
            wait_for_some(cache)
            os.kill(victim, signal.SIGKILL)
            assert not running.done()
            found = running.result(timeout=200)
    monkeypatch.delenv("GALENB_SCHEDULER")
    monkeypatch.setenv("GALENB_CACHE", "")
    assert np.isfinite(found.test).all()
    pd.testing.assert_frame_equal(found, search(), check_exact=True)


@pytest.mark.slow
def test_work_waits_for_workers_that_are_still_queued(monkeypatch, capsys):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        monkeypatch.setenv("GALENB_SCHEDULER", cluster.scheduler_address)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(tasks.run, abs, [(-1,), (-2,)])
            with pytest.raises(TimeoutError):
                running.result(timeout=12)  # joblib alone gives up after 10 s
            assert not running.done() and "no workers yet" in capsys.readouterr().err
            cluster.scale(1)
            assert running.result(timeout=100) == [1, 2]
