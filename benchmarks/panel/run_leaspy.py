"""Leaspy (Schiratti et al., 2017), set up as in its tutorial. `peers` sends the tables, and reads the last line.

It fits logistic curves to the training subjects. It then shifts and stretches them to suit each new subject's history.
"""

import json
import math
import sys
import warnings
from io import StringIO

import numpy as np
import pandas as pd
import torch
from leaspy.io.data import Data
from leaspy.models import LogisticModel

N_ITERATIONS = 1000
QUIET = {"seed": 0, "progress_bar": False}


def read(table: str) -> pd.DataFrame:
    """A table of visits, indexed as Leaspy wants it."""
    visits = pd.read_csv(StringIO(table), dtype={"subject": str}).rename(columns={"subject": "ID", "time": "TIME"})
    return visits.set_index(["ID", "TIME"])


def main() -> None:
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "These columns only contain nans")  # as the score does, from markers alone
    given = json.load(sys.stdin)
    training = read(given["training"]).dropna(how="all")
    n_measures = training.shape[1]
    model = LogisticModel(name="peer", dimension=n_measures, source_dimension=math.isqrt(n_measures - 1))
    model.fit(Data.from_dataframe(training), "mcmc_saem", n_iter=N_ITERATIONS, **QUIET)

    answers = []
    for pair in given["asked"]:
        history, targets = map(read, pair)
        history = history.dropna(how="all")
        forecast = pd.Series(training["score"].mean(), targets.index)  # for those of whom it knows nothing
        if len(history):
            own = model.personalize(Data.from_dataframe(history), "mean_posterior", **QUIET)
            known = targets.index.isin(history.index.unique("ID"), level="ID")
            forecast[known] = model.estimate(targets.index[known], own)["score"].to_numpy(np.float64)
        answers.append(forecast.tolist())
    print(json.dumps(answers))


if __name__ == "__main__":
    main()
