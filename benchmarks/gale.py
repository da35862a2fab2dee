"""GALE against its peers, its floor and itself at scale. All data are simulated."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import galenb
from benchmarks.forecast import simulated
from benchmarks.peers import DenseAlgorithm3, conjugate_gradient
from galenb import GALE, plots
from galenb.experiments import jobs
from galenb.experiments.folds import PROTOCOLS
from galenb.experiments.search import PAPER_GAMMAS, PAPER_RANKS
from galenb.experiments.search import search as run_search
from galenb.experiments.vectors import prediction
from galenb.gale import kernel
from galenb.gale.objective import Gammas, leading_axes
from galenb.gale.paper import Algorithm3
from galenb.gale.path import path

SETTINGS = [
    (1, 1, 1),
    (1, 0.1, 0.1),
    (1, 0.01, 0.01),
    (0.01, 0.01, 0.01),
    (10, 0.1, 1),
    (0.1, 10, 0.1),
    (0.001, 0.001, 1),
]
PLOT = Path(__file__).parents[1] / "docs" / "objective-against-time.png"


def best(function: Callable, repeats: int = 3) -> float:
    return min(timeit.repeat(function, number=1, repeat=repeats))


def row(what: str, ours: float, peer: float | None, note: str) -> dict:
    return {"what": what, "ours_s": ours, "peer_s": peer, "note": note}


def dense() -> list[dict]:
    cohort, gammas = galenb.load("simulated"), Gammas(1, 0.1, 0.1)
    seconds, gaps = [], []
    for setting in SETTINGS:
        model = GALE(60, *setting)
        seconds.append(best(lambda m=model: m.fit_transform(cohort), 2))
        gaps.append(model.objective_ / GALE(60, *setting, tol=2e-6, max_iter=3000).fit(cohort).objective_ - 1)
    model = GALE(60, *gammas).fit(cohort)
    subjects = model.subjects(cohort)
    start = (subjects, model.edges_, gammas, leading_axes(np.array([s.x for s in subjects]), 60))
    admm = DenseAlgorithm3(*start, printed=["D3"])
    steps = (admm.step1, admm.step2, admm.step3, admm.step4, admm.steps5to7, admm.reweight)
    sweep = best(lambda: [step() for step in steps], 1)
    theirs = Algorithm3(*start).run(50)["Eq. 4"].min()
    what = "GALE, 456 × 1,370, r = 60, against 50 dense sweeps of Algorithm 3"
    return [
        row(
            f"{what}: defaults",
            best(lambda: GALE().fit_transform(cohort)),
            50 * sweep,
            f"one sweep takes {sweep:.1f} s",
        ),
        row(
            "the same, γ = (1, 0.1, 0.1)",
            seconds[1],
            50 * sweep,
            f"Eq. 4 is {model.objective_:.0f} against {theirs:.0f}",
        ),
        row(
            "the same, slowest of seven γ's",
            max(seconds),
            50 * sweep,
            f"at most {max(gaps):.2%} above a run with tol / 100",
        ),
    ]


def manifold() -> list[dict]:
    whole = galenb.load("simulated", n_subjects=100, n_snps=50, seed=7)
    kept = {"VBM": whole.modalities["VBM"][::3], "FS": whole.modalities["FS"][:20], "SNP": whole.modalities["SNP"]}
    cohort = replace(whole, modalities=kept).only(list(kept)).until(whole.first + np.arange(100) % 5)
    figure, axes = plots.canvas(2, 4, width=2.5, height=2.1)
    rows = []
    for ax, gammas in zip(axes.flat, SETTINGS, strict=False):
        model = GALE(10, *gammas, similarity="uniform").fit(cohort)
        trace = conjugate_gradient(model.subjects(cohort), model.edges_, 10, gammas)
        runs = {}
        for model.tol in (2e-2, 2e-3, 2e-4, 2e-5):
            runs[model.tol] = best(lambda m=model: m.fit(cohort)), model.objective_
        seconds, theirs = trace[-1]
        tol = next((tol for tol in (2e-4, 2e-5) if runs[tol][1] <= theirs), 2e-4)
        note = f"Eq. 4 is {runs[tol][1]:.1f} against {theirs:.1f}" + (f", with tol = {tol:g}" if tol != 2e-4 else "")
        rows.append(row(f"GALE, 100 × 100, r = 10, against pymanopt: γ = {gammas}", runs[tol][0], seconds, note))
        ax.semilogx(*np.transpose(trace[1:]), "o-", color=plots.GREY, label="pymanopt, after each δ")
        ax.semilogx(*np.transpose(list(runs.values())), "o-", color=plots.colour("GALE"), label="galenb, by tol")
        ax.set(title=f"γ = {gammas}", xlabel="seconds", ylabel="Eq. 4")
    axes[-1, -1].axis("off")
    axes[-1, -1].legend(*axes[0, 0].get_legend_handles_labels(), loc="center", title="simulated cohort")
    figure.savefig(PLOT, dpi=110)
    return rows


def floor() -> list[dict]:
    """The kernel on one subject of the paper's size, whose 1,370 rows it sees as 206."""
    cohort, calls, compiled = galenb.load("simulated"), [], kernel.sweeps
    kernel.sweeps = lambda **arguments: calls.append(arguments) or compiled(**arguments)
    GALE(60, 1, 0.01, 0.01).fit(cohort)
    kernel.sweeps = compiled
    arguments = calls[-1] | {"tol": 0.0, "max_iter": 40}
    W, C, B = arguments["start"], arguments["points"], arguments["B"]
    G, L = np.float32(np.cov(W)), np.ones((len(C), len(W)), np.float32)
    with threadpool_limits(1):
        sweep = best(lambda: compiled(**arguments), 20) / len(compiled(**arguments)[1])
        products = best(lambda: (C @ (B @ W.T), L.T @ C @ B, W @ W.T, G @ W), 500)
        factor = best(lambda: np.linalg.eigh(G), 500)
    note = f"{sweep / products:.1f} times the products alone"
    return [
        row("one subject's sweep, against its products and an r × r eigendecomposition", sweep, products + factor, note)
    ]


def cores() -> list[dict]:
    cohort, seconds = galenb.load("simulated"), []
    for threads in (2, 1):
        with threadpool_limits(threads):
            seconds.append(best(lambda: GALE().fit_transform(cohort), 7))
    return [row("GALE, 456 × 1,370: two cores against one", *seconds, "")]


def grid() -> list[dict]:
    cohort = galenb.load("simulated")
    settings = [(*pair, GALE().gamma3) for pair in product(PAPER_GAMMAS, repeat=2)]
    with threadpool_limits(1):  # a search gives each core its own path
        ours = best(lambda: path(GALE(), cohort, cohort, settings), 1)
        cold = best(lambda: [GALE(60, *gammas).fit_transform(cohort) for gammas in settings], 1)
    return [row("a path of 121 (γ1, γ2), 456 × 1,370, against cold fits", ours, cold, "one core each")]


def search() -> list[dict]:
    """The paper's whole grid on a small cohort, and a sample of its chains at the paper's size."""
    cohort = galenb.load("simulated", n_subjects=30, n_snps=60)
    tasks = [prediction(cohort, "last", protocol) for protocol in PROTOCOLS]
    whole = best(lambda: [run_search(task, GALE(), PAPER_RANKS, PAPER_GAMMAS) for task in tasks], 1)
    note = f"both protocols, five folds; every r is cut to {tasks[0].rank(200)}, which leaves 1,331 distinct settings"
    sample = list(product((160, 80), (1e-2, 1e2)))  # the grid's mean r is 120
    mean = np.mean(jobs.run(_chain, sample))
    hours = 6 * len(PAPER_RANKS) * len(PAPER_GAMMAS) * mean / 3600
    estimate = f"mean of {len(sample)}, on one core each; the whole search is then about {hours:.0f} core-hours"
    return [
        row("the search of 11,979 settings, 30 subjects × 206", whole, None, note),
        row("one chain of 121 settings, 456 × 1,370, r of 80 or 160", mean, None, estimate),
    ]


def _chain(r: int, gamma3: float) -> float:
    cohort = galenb.load("simulated")
    return best(lambda: path(GALE(r), cohort, cohort, [(*two, gamma3) for two in product(PAPER_GAMMAS, repeat=2)]), 1)


def scale() -> list[dict]:
    sizes = {"456 × 1,370": (456, 1), "4,560 × 1,370": (4560, 1), "456 × 13,700": (456, 10)}
    return _growth(_sized, sizes)


def visits() -> list[dict]:
    return _growth(_followed, {f"300 × 150 × {n} visits": (n,) for n in (5, 50, 100)})


def _growth(fit: Callable[..., tuple[float, float]], sizes: dict[str, tuple]) -> list[dict]:
    """A row for each size, with the seconds and the peak memory that `fit(*size)` gives."""
    rows = []
    for what, size in sizes.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # so that the peak is its own
            seconds, peak = fresh.submit(fit, *size).result()
        note = f"{seconds / rows[0]['ours_s']:.1f} times as long; " if rows else ""
        rows.append(row(f"GALE, {what}", seconds, None, f"{note}{peak:.1f} GB at most, the simulation included"))
    return rows


def _sized(n: int, copies: int) -> tuple[float, float]:
    """Every modality is widened alike, with the features of other simulated cohorts on the same visits."""
    cohorts = [galenb.load("simulated", n_subjects=n, seed=seed) for seed in range(copies)]
    cohorts = [c.until(c.first + 3) for c in cohorts]
    modalities = {
        m: tuple(f"{k}{name}" for k in range(copies) for name in names) for m, names in cohorts[0].modalities.items()
    }
    features = pd.concat([c.features.add_prefix(str(k)) for k, c in enumerate(cohorts)], axis=1)
    cohort = replace(cohorts[0], features=features, modalities=modalities).only(list(modalities))
    return _seconds_and_peak(cohort)


def _followed(n_visits: int) -> tuple[float, float]:
    return _seconds_and_peak(simulated(300, 150, n_visits))


def _seconds_and_peak(cohort: galenb.Cohort) -> tuple[float, float]:
    GALE().fit(galenb.load("simulated", n_subjects=9))
    began = time.perf_counter()
    GALE().fit_transform(cohort)
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def start() -> list[dict]:
    def python(code: str, repeats: int = 5, **environment: str) -> float:
        return best(
            lambda: subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment), repeats
        )

    fit = "import galenb; galenb.GALE(2, 1, 0.1).fit(galenb.load('oasis2'))"
    with tempfile.TemporaryDirectory() as empty:
        cold, warm = (python(fit, 1, NUMBA_CACHE_DIR=empty) for _ in range(2))
    ours, theirs = python("import galenb"), python("import sklearn, pandas")
    return [
        row("import galenb, against scikit-learn and pandas", ours, theirs, f"{ours - theirs:.2f} s more"),
        row("compiling the kernel", cold - warm, None, "once; numba then keeps it on disk"),
    ]
