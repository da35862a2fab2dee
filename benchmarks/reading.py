"""Reading a study of 20,000 visits by 2,000 columns, against pandas.read_csv of the same file."""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import galenb
from benchmarks.timing import Row

STUDY = '[[tables]]\npath = "visits.csv"\nsubject = "RID"\ntime = "VISCODE"\n[tables.modalities]\nMRI = ["roi*"]\n'


def measure(visits: int = 20_000, columns: int = 2_000) -> list[Row]:
    """pandas parses on every core, so CPU time and elapsed time each get a row."""
    rng = np.random.default_rng(0)
    lines = [",".join(f"{value:.4f}" for value in rng.normal(5, 1, columns - 1)) for _ in range(101)]
    with tempfile.TemporaryDirectory() as name:
        table, study = Path(name, "visits.csv"), Path(name, "study.toml")
        study.write_text(STUDY)
        with table.open("w") as file:
            file.write(",".join(["RID", "VISCODE", *(f"roi{j}" for j in range(columns))]) + "\n")
            for i in rng.permutation(visits):  # the first value tells apart rows that reuse a line
                file.write(f"{i // 5},m{i % 5 * 6:02d},{rng.normal(5, 1):.4f},{lines[i % 101]}\n")
        return [
            Row(
                what=f"read_cohort, {visits:,} visits × {columns:,} columns, against pandas.read_csv",
                ours=min(timeit.repeat(lambda: galenb.read_cohort(study), timer=clock, number=1)),
                peer=min(timeit.repeat(lambda: pd.read_csv(table), timer=clock, number=1)),
                note=note,
            )
            for clock, note in ((time.perf_counter, "elapsed time"), (time.process_time, "CPU time"))
        ]
