"""Reading a study of 20,000 visits by 2,000 columns, against pandas.read_csv of the same file."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import galenb

STUDY = '[[tables]]\npath = "visits.csv"\nsubject = "RID"\ntime = "VISCODE"\n[tables.modalities]\nMRI = ["roi*"]\n'


def fastest(function: Callable[[], object], repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return min(seconds)


def measure(visits: int = 20_000, columns: int = 2_000) -> list[dict]:
    rng = np.random.default_rng(0)
    lines = [",".join(f"{value:.4f}" for value in rng.normal(5, 1, columns)) for _ in range(101)]
    with tempfile.TemporaryDirectory() as name:
        table, study = Path(name, "visits.csv"), Path(name, "study.toml")
        study.write_text(STUDY)
        with table.open("w") as file:
            file.write(",".join(["RID", "VISCODE", *(f"roi{j}" for j in range(columns))]) + "\n")
            file.writelines(f"{i // 5},m{i % 5 * 6:02d},{lines[i % 101]}\n" for i in rng.permutation(visits))
        return [
            {
                "what": f"read_cohort, {visits:,} visits × {columns:,} columns",
                "ours_s": fastest(lambda: galenb.read_cohort(study)),
                "peer_s": fastest(lambda: pd.read_csv(table)),
                "note": f"against pandas.read_csv; CPU seconds, best of three; {table.stat().st_size / 1e6:.0f} MB",
            }
        ]


if __name__ == "__main__":
    print(measure())
