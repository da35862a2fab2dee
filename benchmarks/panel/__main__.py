"""Run the panel, and write the tables of docs/panel.md."""

import argparse

import pandas as pd

from benchmarks.pages import write
from benchmarks.panel import figures
from benchmarks.panel.cohorts import TO_FORECAST, TO_STAGE
from benchmarks.panel.folds import N_REPEATS
from benchmarks.panel.forecasts import held_out_forecasts
from galenb.experiments.stage_benchmark import staging_folds

PAGE = "panel.md"


def main() -> None:
    parser = argparse.ArgumentParser("./run_all.sh --panel", description=__doc__)
    parser.add_argument("--leaspy", default="", metavar="PYTHON", help="an interpreter that has Leaspy, to include it")
    leaspy_python = parser.parse_args().leaspy

    forecasts = []
    for name, entry in TO_FORECAST.items():
        print(f"Forecasting {name}.", flush=True)
        forecasts.append(held_out_forecasts(entry.load(), entry.score, leaspy_python).assign(cohort=name))
    measures = figures.measured(pd.concat(forecasts, ignore_index=True))
    write(PAGE, "forecasts", figures.forecast_summary(measures))
    write(PAGE, "controls", figures.forecast_controls(measures))
    write(PAGE, "forecast cohorts", figures.forecast_cohorts(measures))

    stagings = []
    for name, entry in TO_STAGE.items():
        print(f"Staging {name}.", flush=True)
        cohort = entry.load()
        stagings += [staging_folds(cohort, seed).assign(cohort=name) for seed in range(N_REPEATS)]
    folds = pd.concat(stagings).query("method != 'Stager on the strongest'")  # which is ours too, and no control
    write(PAGE, "stages", figures.stage_summary(folds))
    write(PAGE, "stage cohorts", figures.stage_cohorts(folds))


if __name__ == "__main__":
    main()
