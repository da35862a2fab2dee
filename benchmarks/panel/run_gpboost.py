"""GPBoost (Sigrist, 2022), set up as in its example for panel data. `peers` sends the tables, and reads the last line.

Boosted trees give the mean course. Each subject departs from it by a level of their own and an AR(1) process in time.
Its own cross-validation picks the trees' depth and their number.
"""

import json
import sys
from io import StringIO

import gpboost
import numpy as np
import pandas as pd

DEPTHS = (1, 3)
BOOSTING = {"learning_rate": 0.1, "min_data_in_leaf": 10, "num_threads": 1, "verbose": -1}
MOST_ROUNDS = 500
PATIENCE = 5  # rounds without a gain, after which the search stops
N_FOLDS = 3
# The variances of the noise, the level and the process, and its range in years. GPBoost's own guess fails on a subject
# with one visit.
START = np.array([0.3, 0.3, 0.3, 2.0])


def departures(visits: pd.DataFrame) -> gpboost.GPModel:
    """The model of how each subject departs from the trees."""
    model = gpboost.GPModel(
        group_data=visits["subject"],
        gp_coords=visits["time"],
        cluster_ids=visits["subject"],
        cov_function="exponential",
        num_parallel_threads=1,
    )
    model.set_optim_params({"init_cov_pars": START})
    return model


def main() -> None:
    given = json.load(sys.stdin)
    training = pd.read_csv(StringIO(given["training"])).dropna(subset="score")
    columns = training.columns.drop(["subject", "score"])
    mean, scale = training["score"].mean(), training["score"].std()

    def data() -> gpboost.Dataset:
        return gpboost.Dataset(training[columns].to_numpy(), (training["score"].to_numpy() - mean) / scale)

    options = []
    for depth in DEPTHS:
        settings = BOOSTING | {"max_depth": depth}
        search = gpboost.cv(
            settings,
            data(),
            num_boost_round=MOST_ROUNDS,
            gp_model=departures(training),
            nfold=N_FOLDS,
            metric="mse",
            early_stopping_rounds=PATIENCE,
        )
        (errors,) = (values for name, values in search.items() if name.endswith("-mean"))
        options.append((min(errors), 1 + int(np.argmin(errors)), settings))
    _, n_rounds, settings = min(options, key=lambda option: option[0])
    fitted = departures(training)
    booster = gpboost.train(settings, data(), gp_model=fitted, num_boost_round=n_rounds)

    def course(visits: pd.DataFrame) -> np.ndarray:
        return booster.predict(visits[columns].to_numpy(), ignore_gp_model=True)

    answers = []
    for pair in given["asked"]:
        history, targets = (pd.read_csv(StringIO(table)) for table in pair)
        history = history.dropna(subset="score")
        forecast = course(targets)
        if len(history):
            forecast += departures(history).predict(
                y=(history["score"].to_numpy() - mean) / scale - course(history),
                cov_pars=fitted.get_cov_pars(format_pandas=False),
                group_data_pred=targets["subject"],
                gp_coords_pred=targets["time"],
                cluster_ids_pred=targets["subject"],
            )["mu"]
        answers.append((mean + scale * forecast).tolist())
    print(json.dumps(answers))


if __name__ == "__main__":
    main()
