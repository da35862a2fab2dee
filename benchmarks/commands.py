"""Whole commands, as a user types them: their time, and the peak memory of all their processes together."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import galenb
from benchmarks.timing import Row

SCRIPT = Path(__file__).parents[1] / "run_all.sh"
LOOK_EVERY = 0.5  # seconds between measurements of memory
STUDY = """\
simulated = true
static = ["SNP"]

[[tables]]
path = "visits.csv"
subject = "subject"
time = "time"
time_unit = "years"
site = "site"
diagnosis = "diagnosis"
scores = ["MMSE", "ADAS", "RAVLT_TOTAL"]

[tables.modalities]
"""


def book() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [timed("`./run_all.sh`, from nothing", folder), timed("the same again, with nothing changed", folder)]


def study() -> list[Row]:
    rows = []
    for n in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            what = f"`--only 12`, on {n:,} subjects × 150 markers × 3 scores, at four sites"
            rows.append(timed(what, folder, "--only", "12", "--study", str(_write_study(n, Path(folder)))))
    return rows


def tests() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [timed(f"`./run_all.sh {mode}`", folder, mode) for mode in ("--quick", "--test")]


def timed(what: str, folder: str, *arguments: str) -> Row:
    """Run the script, with its output in this folder."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([SCRIPT, *arguments], env=os.environ | {"GALENB_OUT": folder})
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):  # one ended while we looked
            peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
        time.sleep(LOOK_EVERY)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Row(what, time.perf_counter() - began, None, f"{peak / 1e9:.1f} GB at most")


def _write_study(n_subjects: int, folder: Path) -> Path:
    cohort = galenb.load("simulated", n_subjects=n_subjects, n_snps=4)
    cohort.to_frame().assign(site=np.array(list("ABCD"))[cohort.owner % 4]).to_csv(folder / "visits.csv", index=False)
    modalities = "".join(f"{name} = {list(columns)}\n" for name, columns in cohort.modalities.items())
    (folder / "study.toml").write_text(STUDY + modalities)
    return folder / "study.toml"
