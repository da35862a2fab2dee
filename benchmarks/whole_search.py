"""Run the GALE paper's whole search on simulated data, and record it in data/search, where notebook 05 reads it.

    python -m benchmarks.whole_search

It takes about an hour on two cores. A run that is killed carries on where it stopped. It then cannot know what
the whole search cost, and leaves that table in docs/speed.md as it is.
"""

import shutil
from typing import Any, NamedTuple

import pandas as pd
import psutil

import galenb
from benchmarks.pages import write
from galenb.datasets.worlds import visits_world
from galenb.experiments import search
from galenb.experiments.tuning import GAMMAS, ROUGH, BestOf, gale_grid, pca_grid
from galenb.experiments.vectors import Prediction, prediction
from galenb.home import output_folder

LONGEST_LEAK_FREE = 140  # five training sets cost five times one, and the hour does not reach to the longer r's
DIGITS = 4


class Study(NamedTuple):
    """A task, the lengths that are searched on it, and the few candidates that notebook 05 would give GALE there."""

    task: Prediction
    ranks: list[int]
    candidates: dict[str, Any]

    def rivals(self) -> dict[str, Any]:
        """PCA may choose among all the lengths that GALE may."""
        lengths = {*self.ranks, *(model.n_components for model in self.candidates.values())}
        pca = BestOf(pca_grid(sorted(lengths)))
        return {"original": galenb.Baseline(), "PCA": pca, "six settings": BestOf(self.candidates)}


def studies() -> dict[str, Study]:
    subjects, _ = galenb.include(galenb.load("simulated"))
    candidates = gale_grid([15, 60]) | gale_grid([120], GAMMAS[:2])
    shorter = [r for r in search.PAPER_RANKS if r <= LONGEST_LEAK_FREE]
    world = visits_world(nuisance=2)  # it has 40 features, too few for the paper's lengths
    return {
        "paper's protocol": Study(prediction(subjects, "baseline", "paper"), list(search.PAPER_RANKS), candidates),
        "leak-free": Study(prediction(subjects, "last"), shorter, candidates),
        "world of nuisance": Study(prediction(world, "last"), [4, 16], gale_grid([4, 16])),
    }


def core_hours() -> float:
    """The processor time so far of this process and its workers, those that have ended included."""
    times = [process.cpu_times() for process in (psutil.Process(), *psutil.Process().children())]
    return sum(one.user + one.system + one.children_user + one.children_system for one in times) / 3600


if __name__ == "__main__":
    folder = output_folder() / "private" / "whole-search"
    resumed, cache = folder.exists(), str(folder)
    settings, rivals, costs = [], [], []
    for name, study in studies().items():
        before = core_hours()
        found = search.search(study.task, galenb.GALE(**ROUGH), study.ranks, search.PAPER_GAMMAS, cache)
        costs.append(
            {
                "search": name,
                "size": f"{len(study.task.Y)} × {study.task.cohort.features.shape[1]:,}",
                "r": f"{study.ranks[0]} to {study.ranks[-1]}",
                "settings": f"{len(found.groupby(search.SETTING)):,}",
                "training sets": len(study.task.training_sets()),
                "core-hours": f"{core_hours() - before:.2f}",
            }
        )
        print(costs[-1], flush=True)
        settings.append(found.round({"inner": DIGITS, "test": DIGITS}).assign(study=name))
        rivals.append(search.rival_errors(study.task, study.rivals(), cache).round(DIGITS).assign(study=name))
    pd.concat(settings).to_csv(search.RECORD / "settings.csv.xz", index=False)
    pd.concat(rivals).to_csv(search.RECORD / "rivals.csv")
    shutil.rmtree(folder)
    if not resumed:
        write("speed.md", "whole search", costs)
