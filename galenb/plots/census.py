"""Figures of what is in a cohort, and of how the models of a user's study did."""

import pandas as pd
from matplotlib.figure import Figure

from galenb.plots import BLUE, GREY, canvas, colour, plain


def attendance(table: pd.DataFrame) -> Figure:
    figure, axes = canvas(width=5.2)
    shares = table.pivot(index="years", columns="measure", values="percent")[table["measure"].unique()]
    width = 0.8 * (shares.index.diff().min() if len(shares) > 1 else 1) / shares.shape[1]
    bars = [
        axes.bar(shares.index + (k - (shares.shape[1] - 1) / 2) * width, shares[name], width)
        for k, name in enumerate(shares)
    ]
    axes.set(xlabel="years since baseline", ylabel="subjects measured (%)", ylim=(0, 100), xticks=shares.index)
    figure.legend(bars, [plain(name) for name in shares], loc="outside right upper")
    return figure


def head_size(table: pd.DataFrame) -> Figure:
    figure, axes = canvas(width=5.2)
    for name, shade in (("as measured", GREY), ("adjusted", BLUE)):
        axes.hist(table[name], bins=50, range=(-1, 1), color=shade, alpha=0.75, label=name)
    axes.set(xlabel="correlation with intracranial volume", ylabel="number of volumes")
    axes.legend()
    return figure


def forecast_errors(table: pd.DataFrame) -> Figure:
    """The Forecaster's error on each score, as a share of that of carrying the last score forward."""
    figure, axes = canvas(width=5.2, height=0.9 + 0.22 * len(table))
    share = table["RMSE"] / table["RMSE, last score"].where(table["RMSE, last score"] > 0)
    axes.barh([plain(name) for name in table.index], share, color=colour("Forecaster"))
    axes.axvline(1, color=GREY, linestyle="--")
    axes.set(xlabel="RMSE of the Forecaster ÷ RMSE of the last score carried forward")
    axes.invert_yaxis()
    return figure
