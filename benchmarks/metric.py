"""Time DIML against cvxpy and at scale, LMNN against metric-learn, and both against NCA. All data are simulated."""

import subprocess
import tempfile
import venv
from pathlib import Path

import cvxpy as cp
import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import galenb
from benchmarks.timing import Row, best, in_a_fresh_process
from galenb.datasets.worlds import staging_world
from galenb.experiments.classifiers import standardise
from galenb.metric import lmnn, solvers
from galenb.metric.selection import select

PEER = """
import sys, timeit, numpy as np, metric_learn
data, model = dict(np.load(sys.argv[1])), metric_learn.LMNN(n_neighbors=3, init="identity")
seconds = min(timeit.repeat(lambda: model.fit(data["X"], data["y"]), number=1, repeat=3))
np.savez(sys.argv[1], seconds=seconds, L=model.components_)
"""


def measure() -> list[Row]:
    data = select(galenb.load("simulated"))
    X = standardise().fit_transform(data.X)
    seconds, peak = in_a_fresh_process(_large)
    large = Row("DIML, 5,000 × 200", seconds, None, f"{peak:.1f} GB at most")
    return [_diml(X, data.y, data.severity), large, _lmnn(X, data.y), *_wide()]


def _diml(X: np.ndarray, y: np.ndarray, severity: np.ndarray) -> Row:
    model = galenb.DIML()
    ours = best(lambda: model.fit(X, y, severity), 30)
    i, j = model.pairs_.T
    Z, b = X[i] - X[j], model.prior_[y[i], y[j]] ** 2
    M, peers = cp.Variable(model.metric_.shape, PSD=True), {}

    def solve(solver: str) -> None:
        cp.Problem(cp.Minimize(cp.sum_squares(cp.sum(cp.multiply(Z @ M, Z), axis=1) - b))).solve(solver)

    for solver in ("SCS", "CLARABEL"):
        seconds = best(lambda solver=solver: solve(solver))
        root = solvers.psd_root(M.value)
        peers[solver] = seconds, model.objective_ / solvers.objective(root.T @ root, Z, b) - 1
    solver = min(peers, key=peers.get)
    note = f"{solver}, the faster of SCS and Clarabel, given the pairs; our objective minus its: {peers[solver][1]:.0e}"
    what = "DIML, {} × {}, against cvxpy".format(*X.shape)
    return Row(what, ours, peers[solver][0], f"{note} of it")


def _large() -> float:
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=5000)
    X, severity = rng.normal(size=(5000, 200)) + 0.3 * y[:, None], 29 - 3 * y + rng.normal(0, 1.5, 5000)
    return best(lambda: galenb.DIML().fit(X, y, severity), 1)


def _lmnn(X: np.ndarray, y: np.ndarray) -> Row:
    model = galenb.LMNN()
    ours = best(lambda: model.fit(X, y))
    with tempfile.TemporaryDirectory() as folder:  # metric-learn does not run on scikit-learn 1.8 or later
        venv.create(folder, with_pip=True, symlinks=True)
        python, file = Path(folder, "bin", "python"), Path(folder, "data.npz")
        subprocess.run(
            [python, "-m", "pip", "install", "-qq", "metric-learn==0.7.0", "scikit-learn==1.7.2"], check=True
        )
        np.savez(file, X=X, y=y)
        subprocess.run([python, "-W", "ignore", "-c", PEER, file], check=True)
        peer = dict(np.load(file))
    theirs = lmnn.loss(peer["L"].ravel(), X, lmnn.target_blocks(X, y, 3), 0.5)[0]
    note = f"objective {model.objective_:.2f} against its {theirs:.2f}"
    what = "LMNN, {} × {}, against metric-learn".format(*X.shape)
    return Row(what, ours, float(peer["seconds"]), note)


def _wide() -> list[Row]:
    """NCA has another objective, so it is only a yardstick for the time of learning a metric."""
    data = staging_world(300, 200, even=True)
    X, y = standardise().fit_transform(data.X), data.y
    nca = NeighborhoodComponentsAnalysis()
    theirs = best(lambda: nca.fit(X, y))
    fits = {"DIML": lambda: galenb.DIML().fit(X, y, data.severity), "LMNN": lambda: galenb.LMNN().fit(X, y)}
    rows = []
    for name, fit in fits.items():
        ours = best(fit)
        note = f"NCA has another objective, and stops after {nca.n_iter_} iterations"
        rows.append(Row(f"{name}, 300 × 200, against NCA", ours, theirs, note))
    return rows
