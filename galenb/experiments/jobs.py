"""Running an experiment's independent pieces: in parallel, with progress, each stored as it finishes."""

import hashlib
import io
import os
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import joblib
import numpy as np
import pandas as pd

from galenb import versions
from galenb.cohort import Cohort
from galenb.experiments.progress import progress
from galenb.files import write_bytes
from galenb.threads import one_thread

Result = TypeVar("Result")
BOOKKEEPING = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl")  # what Python itself adds to a class


def run(function: Callable[..., Result], jobs: Iterable[tuple], what: str = "", cache: str = "") -> list[Result]:
    """Give `function(*job)` for each job, in order. An error in any job stops them all.

    With a `cache` folder, each result is stored there under a hash of the loaded code, the libraries and the job. That
    hash cannot see a cell that alters a library, so the folder must belong to one notebook's source and parameters.
    The `galenb` command sees to that. Without one, everything is computed afresh.
    """
    jobs = list(jobs)
    users_modules = versions.own_modules()
    code = versions.package_files() + users_modules
    if versions.edited(code) or versions.altered(users_modules):
        # A worker would load other code than this process has, and no file's hash describes what is loaded here.
        print("Loaded code was changed, so this runs on one core. Restart Python to use them all.", file=sys.stderr)
        return [_solve(i, function, job)[1] for i, job in enumerate(jobs)]

    files = _result_files(function, jobs, code, cache) if cache else {}
    results = {}
    for i, file in files.items():
        with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):  # absent or cut short: compute it again
            results[i] = pickle.loads(file.read_bytes())

    remaining = [i for i in range(len(jobs)) if i not in results]
    calls = [joblib.delayed(_solve)(i, function, jobs[i], _package_digest()) for i in remaining]
    with _workers(len(calls)) as parallel:
        for i, result in progress(parallel(calls), what, len(calls)):
            results[i] = result
            if cache and not versions.edited(code):
                write_bytes(files[i], pickle.dumps(result))
    return [results[i] for i in range(len(jobs))]


def _solve(i: int, function: Callable[..., Result], job: tuple, expected: str = "") -> tuple[int, Result]:
    if expected and expected != _package_digest():
        raise ValueError("A worker has another version of galenb than this process. Give both the same, and restart.")
    # The cores go to the jobs, and so a result does not depend on how many there are.
    with one_thread():
        return i, function(*job)


@cache
def _package_digest() -> str:
    return versions.digest(versions.package_files())


@contextmanager
def _workers(n_calls: int) -> Iterator[joblib.Parallel]:
    """The Dask cluster at GALENB_SCHEDULER, or else GALENB_JOBS processes on this machine."""
    options = {"return_as": "generator_unordered", "batch_size": 1}
    address = os.environ.get("GALENB_SCHEDULER")
    if address and n_calls:
        from distributed import Client

        with Client(address) as client, joblib.parallel_config(backend="dask"):
            if not client.nthreads():  # workers may sit in a queue for hours, and joblib gives up after ten seconds
                print(f"The scheduler at {address} has no workers yet. Waiting.", file=sys.stderr, flush=True)
                client.wait_for_workers(1)
            yield joblib.Parallel(-1, **options)
        return
    processes = int(os.environ.get("GALENB_JOBS", -1)) if n_calls > 1 else 1
    with warnings.catch_warnings():  # joblib renews a worker that has grown, as JAX's do, and says so
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        yield joblib.Parallel(processes, **options)


def _result_files(function: Callable, jobs: list[tuple], code: list[Path], folder: str) -> dict[int, Path]:
    """Where each job's result is stored."""
    setting = joblib.hash([versions.digest(code), versions.libraries()])
    fingerprint = cache(lambda cohort: cohort.fingerprint)  # many jobs share one cohort

    class Describer(cloudpickle.Pickler):
        """Pickles a notebook's own functions and classes by their content, and data by a hash of theirs."""

        def persistent_id(self, part: Any) -> bytes | None:
            if isinstance(part, Cohort):
                return fingerprint(part).encode()
            if isinstance(part, np.ndarray | pd.DataFrame):
                return joblib.hash(part, coerce_mmap=True).encode()
            if type(part) is str:  # a kernel names a cell's code after its own process, which is no part of the code
                return re.sub(r"ipykernel_\d+", "", part).encode()
            return None

        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, type) and part.__module__ == "__main__":  # cloudpickle would add a random number
                members = {name: value for name, value in vars(part).items() if name not in BOOKKEEPING}
                return list, ([part.__qualname__, part.__bases__],), members
            return super().reducer_override(part)

    files = {}
    for i, job in enumerate(jobs):
        description = io.BytesIO()
        Describer(description).dump((setting, function, job))
        files[i] = Path(folder, f"{hashlib.sha256(description.getvalue()).hexdigest()}.pickle")
    return files
