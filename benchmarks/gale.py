"""GALE against its peers, its floor and itself at scale. All data are simulated."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import galenb
from benchmarks.forecast import simulated
from benchmarks.peers import DenseAlgorithm3, conjugate_gradient
from benchmarks.timing import Row, best, in_a_fresh_process
from galenb import GALE, plots
from galenb.experiments import jobs
from galenb.experiments.search import PAPER_GAMMAS
from galenb.experiments.tuning import ROUGH
from galenb.gale import kernel
from galenb.gale.objective import Gammas, Subject, leading_axes
from galenb.gale.paper import Algorithm3
from galenb.gale.path import path, solve_path

SETTINGS = [
    (1, 1, 1),
    (1, 0.1, 0.1),
    (1, 0.01, 0.01),
    (0.01, 0.01, 0.01),
    (10, 0.1, 1),
    (0.1, 10, 0.1),
    (0.001, 0.001, 1),
]
SWEEPS = 50  # of Algorithm 3
MOVED = 0.1  # the Frobenius distance from W0 past which a subject's W_i counts as having moved
EVERY = 13  # one setting in this many is fitted separately; it shares no factor with 11, so every γ varies
PLOT = Path(__file__).parents[1] / "docs" / "objective-against-time.png"


def moving(model: GALE, cohort: galenb.Cohort) -> str:
    """How many subjects leave W0. They are the work: one who stays is settled in a few sweeps, or in none."""
    some = cohort.sample(100)
    distances = np.linalg.norm(model.local_projections(some) - model.components_.T, axis=(1, 2))
    return f"{np.mean(distances > MOVED):.0%} move"


def dense() -> list[Row]:
    cohort = galenb.load("simulated")
    scaler = GALE(60)
    subjects = scaler.learn_scales(cohort)
    pca = leading_axes(np.array([subject.x for subject in subjects]), 60)
    admm = DenseAlgorithm3(subjects, scaler.edges_, Gammas(1, 0.1, 0.1), pca, printed=["D3"])
    steps = (admm.step1, admm.step2, admm.step3, admm.step4, admm.steps5to7, admm.reweight)
    sweep = best(lambda: [step() for step in steps], 1)

    settings = [Gammas(0.01, 0.01, 0.001), Gammas(1, 0.1, 0.1), Gammas(1, 0.1, 0.001)]
    reached = jobs.run(_algorithm3s_objective, [(subjects, scaler.edges_, gammas, pca) for gammas in settings])
    rows = []
    for gammas, theirs in zip(settings, reached, strict=True):
        model = GALE(60, *gammas)
        seconds = best(lambda m=model: m.fit_transform(cohort))
        closer = GALE(60, *gammas, tol=2e-6, max_iter=3000).fit(cohort).objective_
        note = f"Eq. 4 is {model.objective_:.0f} against {theirs:.0f}, and {closer:.0f} with tol / 100"
        rows.append(Row(f"r = 60, γ = {tuple(gammas)}", seconds, SWEEPS * sweep, f"{moving(model, cohort)}; {note}"))

    longest = GALE(200, 1, 0.1, 0.001, max_iter=3000)
    seconds = best(lambda: longest.fit_transform(cohort), 1)
    return [*rows, Row("r = 200, γ = (1, 0.1, 0.001)", seconds, None, moving(longest, cohort))]


def _algorithm3s_objective(subjects: list[Subject], edges: np.ndarray, gammas: Gammas, start: np.ndarray) -> float:
    return Algorithm3(subjects, edges, gammas, start).run(SWEEPS)["Eq. 4"].min()


def manifold() -> list[Row]:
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
        rows.append(Row(f"γ = {gammas}", runs[tol][0], seconds, f"{moving(model, cohort)}; {note}"))
        ax.semilogx(*np.transpose(trace[1:]), "o-", color=plots.GREY, label="pymanopt, after each δ")
        ax.semilogx(*np.transpose(list(runs.values())), "o-", color=plots.colour("GALE"), label="galenb, by tol")
        ax.set(title=f"γ = {gammas}", xlabel="seconds", ylabel="Eq. 4")
    axes[-1, -1].axis("off")
    axes[-1, -1].legend(*axes[0, 0].get_legend_handles_labels(), loc="center", title="simulated cohort")
    figure.savefig(PLOT, dpi=110)
    return rows


def floor() -> list[Row]:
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
        Row("one subject's sweep, against its products and an r × r eigendecomposition", sweep, products + factor, note)
    ]


def cores() -> list[Row]:
    cohort, seconds = galenb.load("simulated"), []
    for threads in (2, 1):
        with threadpool_limits(threads):
            seconds.append(best(lambda: GALE().fit_transform(cohort), 7))
    return [Row("a default fit on two cores, against one", *seconds)]


def grid() -> list[Row]:
    """The paper's 1,331 settings of the γ's, solved as notebook 05 does. A search gives each core its own path."""
    cohort = galenb.load("simulated")
    settings = list(product(PAPER_GAMMAS, repeat=3))
    with threadpool_limits(1):
        began = time.perf_counter()
        solved = solve_path(GALE(60, **ROUGH), cohort, cohort, settings)
        halfway = time.perf_counter()
        separate = [GALE(60, *gammas, max_iter=3000).fit(cohort).objective_ for gammas in settings[::EVERY]]
        ended = time.perf_counter()
    excess = np.divide([one.objective for one in solved[::EVERY]], separate) - 1
    answers = len({id(one.vectors) for one in solved})
    note = f"{answers} distinct answers; Eq. 4 is at most {excess.max():.2%} above theirs"
    what = "1,331 settings at r = 60, against separate fits"
    return [Row(what, halfway - began, (ended - halfway) * len(settings) / len(separate), note)]


def search() -> list[Row]:
    """With r near the number of features, the subjects have little room to turn, and need many sweeps."""
    tiny, usual = jobs.run(_slice_of_the_grid, [(10, 60), (456, 1224)])
    return [Row("121 settings at r = 200: 10 × 206, against 456 × 1,370", tiny, usual, "γ3 = 0.01")]


def _slice_of_the_grid(n_subjects: int, n_snps: int) -> float:
    cohort = galenb.load("simulated", n_subjects=n_subjects, n_snps=n_snps)
    settings = [(*two, 0.01) for two in product(PAPER_GAMMAS, repeat=2)]
    return best(lambda: path(GALE(200, **ROUGH), cohort, cohort, settings), 1)


def scale() -> list[Row]:
    sizes = {"456 × 1,370": (456, 1), "4,560 × 1,370": (4560, 1), "456 × 13,700": (456, 10)}
    return _growth(_sized, sizes)


def visits() -> list[Row]:
    return _growth(_followed, {f"300 × 150 × {n} visits": (n,) for n in (5, 50, 100)})


def _growth(fit: Callable[..., float], sizes: dict[str, tuple]) -> list[Row]:
    """A row for each size, with the seconds that `fit(*size)` gives."""
    rows: list[Row] = []
    for what, size in sizes.items():
        seconds, peak = in_a_fresh_process(fit, *size)
        note = f"{seconds / rows[0].ours:.1f} times as long; " if rows else ""
        rows.append(Row(f"GALE, {what}", seconds, None, f"{note}{peak:.2f} GB at most, the simulation included"))
    return rows


def _sized(n: int, copies: int) -> float:
    """Every modality is widened alike, with the features of other simulated cohorts on the same visits."""
    cohorts = [galenb.load("simulated", n_subjects=n, seed=seed) for seed in range(copies)]
    cohorts = [c.until(c.first + 3) for c in cohorts]
    modalities = {
        m: tuple(f"{k}{name}" for k in range(copies) for name in names) for m, names in cohorts[0].modalities.items()
    }
    features = pd.concat([c.features.add_prefix(str(k)) for k, c in enumerate(cohorts)], axis=1)
    cohort = replace(cohorts[0], features=features, modalities=modalities).only(list(modalities))
    return _seconds(cohort)


def _followed(n_visits: int) -> float:
    return _seconds(simulated(300, 150, n_visits))


def _seconds(cohort: galenb.Cohort) -> float:
    GALE().fit(galenb.load("simulated", n_subjects=9))  # loads the compiled kernel
    return best(lambda: GALE().fit_transform(cohort), 1)


def start() -> list[Row]:
    def python(code: str, repeats: int = 5, **environment: str) -> float:
        return best(
            lambda: subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment), repeats
        )

    fit = "import galenb; galenb.GALE(2, 1, 0.1).fit(galenb.load('oasis2'))"
    with tempfile.TemporaryDirectory() as empty:
        cold, warm = (python(fit, 1, NUMBA_CACHE_DIR=empty) for _ in range(2))
    ours, theirs = python("import galenb"), python("import sklearn, pandas")
    return [
        Row("import galenb, against scikit-learn and pandas", ours, theirs, f"{ours - theirs:.2f} s more"),
        Row("compiling the kernel", cold - warm, None, "once; numba then keeps it on disk"),
    ]
