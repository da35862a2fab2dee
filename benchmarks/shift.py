"""How often the test of a shift raises a false alarm, and how often it finds a true one.

    python -m benchmarks.shift

Each draw splits one cohort at random into training subjects and new ones, so any alarm is false. Then the new subjects'
markers are lowered by one deviation: all those that can change, or a single one.
"""

import numpy as np
import pandas as pd

import galenb
from benchmarks.pages import write
from galenb.home import DATA
from galenb.io import shift

SIZES = [(10, 60), (20, 5), (20, 20), (20, 60), (60, 5), (60, 20), (80, 60), (20, 3000), (2000, 2000)]  # training, new
DRAWS = 200
DRAWS_FOR_POWER = 40
LARGE = 1000  # new subjects, from whom only the draws for power are made, to save time


def alarms(cohort: galenb.Cohort, n_training: int, n_new: int) -> dict[str, float]:
    """The false alarms in random splits of one cohort, and the percent of true shifts that are found."""
    rng = np.random.default_rng(0)
    values = shift.first_values(cohort)
    changing = cohort.only(cohort.changing).features.columns
    step = values.std() * values.columns.isin(changing)

    def is_shifted(new: pd.DataFrame, training: shift.Moments) -> bool:
        return any(one.shifted for one in shift.compare(new, training, cohort.modalities))

    false, of_all, of_one = [], [], []
    for draw in range(DRAWS if n_new < LARGE else DRAWS_FOR_POWER):
        order = rng.permutation(len(values))
        training, new = shift.summarise(values.iloc[order[:n_training]]), values.iloc[order[-n_new:]]
        false.append(is_shifted(new, training))
        if draw < DRAWS_FOR_POWER:
            of_all.append(is_shifted(new - step, training))
            of_one.append(is_shifted(new - step * (values.columns == rng.choice(changing)), training))
    return {"draws": len(false), "false": sum(false), "all, %": 100 * np.mean(of_all), "one, %": 100 * np.mean(of_one)}


if __name__ == "__main__":
    cohorts = {name: galenb.load(name) for name in ("oasis2", "dti", "csf")}
    cohorts["made-up"] = galenb.read_cohort(DATA / "example" / "study.toml")
    cohorts["simulated"] = galenb.load("simulated", n_subjects=4000)
    rows = {}
    for name, cohort in cohorts.items():
        for sizes in SIZES:
            if sum(sizes) <= len(cohort):
                rows[name, *sizes] = alarms(cohort, *sizes)
    found = pd.DataFrame(rows).T.rename_axis(["cohort", "training", "new"]).round().astype(int)

    def worst_to_best(percents: pd.Series) -> str:
        return " to ".join(map(str, sorted({percents.min(), percents.max()})))

    table = []
    for (n_training, n_new), own in found.groupby(["training", "new"]):
        row = {"training subjects": f"{n_training:,}", "new subjects": f"{n_new:,}"}
        row["false alarms"] = f"{own['false'].sum()} of {own['draws'].sum():,}"
        row["all changing markers lower"] = worst_to_best(own["all, %"])
        row["one marker lower"] = worst_to_best(own["one, %"])
        table.append(row)
    write("saved-models.md", "shifts", table)
