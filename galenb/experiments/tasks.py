"""Running an experiment's independent pieces: in parallel, with progress, each stored as it finishes."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from galenb.cohort import Cohort
from galenb.files import replacing

Result = TypeVar("Result")
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")


def run(function: Callable[..., Result], tasks: Iterable[tuple], what: str = "", store: bool = True) -> list[Result]:
    """`function(*task)` for each task, in order.

    Results are kept in the folder that GALENB_CACHE names, if any, under a hash of the code and the task; equal
    tasks are solved once. Pass `store=False` where a task holds a user's code, which that hash cannot see.
    GALENB_JOBS sets the number of workers, and GALENB_SCHEDULER sends the tasks to a Dask cluster.
    """
    tasks = list(tasks)
    folder = os.environ.get("GALENB_CACHE") if store else None
    keys = [_key(function, task) if store else str(i) for i, task in enumerate(tasks)]
    paths = {key: Path(folder, f"{key}.pickle") for key in keys} if folder else {}
    done = {key: pickle.loads(path.read_bytes()) for key, path in paths.items() if path.exists()}
    todo = {key: task for key, task in zip(keys, tasks, strict=True) if key not in done}
    if todo:
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())  # joblib renews a worker that has grown, as JAX's do
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            jobs = int(os.environ.get("GALENB_JOBS", -1))
            if address := os.environ.get("GALENB_SCHEDULER"):
                from distributed import Client

                _wait_for_a_worker(stack.enter_context(Client(address)), address)
                stack.enter_context(joblib.parallel_config(backend="dask"))
                jobs = -1
            elif len(todo) == 1:
                jobs = 1
            finished = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)(
                joblib.delayed(_solve)(key, function, task) for key, task in todo.items()
            )
            for key, result in tqdm(finished, what, total=len(todo), delay=2, leave=False, mininterval=1):
                done[key] = result
                if folder:
                    with replacing(paths[key]) as draft:
                        draft.write_bytes(pickle.dumps(result))
    return [done[key] for key in keys]


def _wait_for_a_worker(client: Any, address: str) -> None:
    """A cluster's workers may sit in a queue for hours, and joblib would give up after ten seconds."""
    if not client.nthreads():
        print(f"The scheduler at {address} has no workers yet. Waiting for the first.", file=sys.stderr, flush=True)
        client.wait_for_workers(1)


def _solve(key: str, function: Callable[..., Result], task: tuple) -> tuple[str, Result]:
    with threadpool_limits(1):  # the cores go to the tasks, and a result does not depend on how many there are
        return key, function(*task)


def _key(function: Callable, task: tuple) -> str:
    parts: list[Any] = [part.fingerprint if isinstance(part, Cohort) else part for part in task]
    return joblib.hash((code_version(), function.__module__, function.__qualname__, parts), coerce_mmap=True)


@cache
def code_version() -> str:
    """A hash of the code and the libraries that compute results. Reading, drawing and reporting are not part of it."""
    package = Path(__file__).parents[1]
    files = [f for f in sorted(package.rglob("*.py")) if f.parent.name not in ("io", "datasets", "plots", "report")]
    return joblib.hash([[file.read_bytes() for file in files], [version(name) for name in LIBRARIES]])
