"""Stored, parallel and interrupted work gives the same table."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from galenb import versions
from galenb.experiments import jobs
from galenb.files import replacing

SEARCH = """
import galenb
from galenb.datasets.toy import miniature
from galenb.experiments import search, vectors
cohort = miniature(galenb.load("simulated", n_subjects=24, n_snps=24), width=8)
found = search.search(vectors.prediction(cohort, "last"), galenb.GALE(), [3, 4], [0.01, 1], cache={!r})
"""
calls = []


def noted(x):
    calls.append(x)
    return len(calls)


def search(cache=""):
    exec(SEARCH.format(str(cache)), scope := {})
    return scope["found"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    calls.clear()
    monkeypatch.setattr(versions, "own_modules", list)  # other tests load modules that they have just written
    return tmp_path / "cache"


def wait_for_some(cache):
    deadline = time.monotonic() + 120
    while len(list(cache.glob("*.pickle"))) < 2:
        assert time.monotonic() < deadline, "no result was stored"
        time.sleep(0.005)


def count(job, cache):
    """How many jobs had been computed when this one was."""
    return jobs.run(noted, [(job,)], cache=str(cache))[0]


def test_with_no_cache_everything_is_computed_afresh(cache):
    assert [count(1, ""), count(1, "")] == [1, 2]


def test_a_result_is_kept_under_its_data_with_their_types(cache, toy):
    cohort = toy[:]
    assert [count(job, cache) for job in (cohort, toy[:], toy[1:], 1, 1.0, "1", b"1", 1)] == [1, 1, 2, 3, 4, 5, 6, 3]
    cohort.features.iloc[0, 0] += 1
    assert count(cohort, cache) == 7
    assert count(replace(cohort, covariates=cohort.covariates.astype("category")), cache) == 8


def test_a_result_is_kept_under_the_content_of_a_notebooks_own_code(cache):
    def cell(source):
        exec(source, scope := {"__name__": "a cell"})
        return scope["method"]

    sources = ["method = lambda: 1", "method = lambda: 2", "k = 1; method = lambda: k", "k = 2; method = lambda: k"]
    assert [count(cell(source), cache) for source in [*sources, sources[0]]] == [1, 2, 3, 4, 1]


def test_a_result_is_kept_under_every_librarys_version(cache, monkeypatch):
    installed = versions.libraries()
    assert count(1, cache) == 1 and "jax" in installed
    monkeypatch.setattr(versions, "libraries", lambda: installed | {"jax": "99"})
    assert count(1, cache) == 2


def test_a_result_that_was_cut_short_is_computed_again(cache):
    count(1, cache)
    (file,) = cache.iterdir()
    for k, kept in enumerate([0, 3], 2):
        file.write_bytes(file.read_bytes()[:kept])
        assert count(1, cache) == count(1, cache) == k


@pytest.mark.slow
def test_a_module_that_is_edited_never_gives_its_old_result(tmp_path):
    script = """
import importlib, sys, pathlib
import mine
from galenb.experiments import jobs
def show():
    print(*jobs.run(mine.method, [(), ()], cache="cache"))
show()
for answer in sys.argv[1:]:
    pathlib.Path("mine.py").write_text(f"def method(): return {answer}")
    show()
    importlib.reload(mine)
    show()
"""

    def printed(*answers):
        command = [sys.executable, "-B", "-c", script, *answers]
        options = {"cwd": tmp_path, "env": os.environ | {"GALENB_JOBS": "2"}, "text": True}
        return subprocess.check_output(command, **options).split()

    (tmp_path / "mine.py").write_text("def method(): return 1")
    assert printed("22") == ["1", "1", "1", "1", "22", "22"]  # what is loaded, at each moment
    assert printed() == ["22", "22"]


@pytest.mark.slow
def test_what_a_cell_replaces_in_galenb_is_what_runs():
    script = """
import galenb
from galenb import clinical, privacy, versions
from galenb.experiments import classifiers, cnn, jobs, search, stage_benchmark
from galenb.report import run
print(versions.altered(versions.own_modules()))
privacy.FEWEST_SUBJECTS = 2
print(*jobs.run(privacy.rare_columns, [(galenb.prepare.np.array([[1], [1], [float("nan")]] * 2),)] * 2))
privacy.FEWEST_SUBJECTS = 5
clinical.is_mmse = lambda name: name == "b"
print(*jobs.run(clinical.main_score, [("ab",)] * 2))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"GALENB_JOBS": "2"}, text=True)
    assert printed.split() == ["False", "[False]", "[False]", "b", "b"]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (file := tmp_path / "table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(file) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [("table.csv", "old")]


@pytest.mark.slow
def test_a_killed_search_carries_on_to_the_same_table(cache):
    process = subprocess.Popen([sys.executable, "-c", SEARCH.format(str(cache))])
    wait_for_some(cache)
    process.kill()
    process.wait()
    kept = {file: file.stat().st_mtime_ns for file in cache.glob("*.pickle")}
    resumed = search(cache)
    assert len(kept) < len(list(cache.glob("*.pickle"))) == 10  # five folds and two r: none was stored twice
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in kept.items())
    pd.testing.assert_frame_equal(resumed, search(), check_exact=True)


@pytest.mark.slow
def test_a_search_that_loses_a_dask_worker_gives_the_same_table(cache, monkeypatch):
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster, set_as_default=False) as client:
            victim = min(client.run(os.getpid).values())
        monkeypatch.setenv("GALENB_SCHEDULER", cluster.scheduler_address)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(search, cache)
            wait_for_some(cache)
            os.kill(victim, signal.SIGKILL)
            assert not running.done()
            found = running.result(timeout=200)
    monkeypatch.delenv("GALENB_SCHEDULER")
    assert np.isfinite(found.test).all()
    pd.testing.assert_frame_equal(found, search(), check_exact=True)


@pytest.mark.slow
def test_work_waits_for_workers_that_are_still_queued(cache, monkeypatch, capsys):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        monkeypatch.setenv("GALENB_SCHEDULER", cluster.scheduler_address)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(jobs.run, abs, [(-1,), (-2,)])
            with pytest.raises(TimeoutError):
                running.result(timeout=12)  # joblib alone gives up after 10 s
            assert not running.done() and "no workers yet" in capsys.readouterr().err
            cluster.scale(1)
            assert running.result(timeout=100) == [1, 2]
