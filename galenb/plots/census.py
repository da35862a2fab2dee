"""Figures of what is in a cohort, and of how the models of a user's study did."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from galenb.plots import BLUE, GREY, STAGE_STYLES, canvas, colour, plain


def patterns(table: pd.DataFrame) -> Figure:
    """A row for each pattern of visits, and a bar for its "subjects". The other columns are years since baseline."""
    figure, (grid, bars) = canvas(1, 2, 3.2, 1.0 + 0.26 * len(table), sharey=True)
    attended = table.drop(columns="subjects")
    for height, (_, row) in enumerate(attended.iterrows()):
        grid.scatter(
            attended.columns.astype(float), [height] * len(row), 45, np.where(row, BLUE, "white"), edgecolor=BLUE
        )
    grid.set(
        xlabel="years since baseline (filled: a visit)", ylabel="pattern", yticks=[], ylim=(len(table) - 0.4, -0.6)
    )
    bars.bar_label(bars.barh(range(len(table)), table["subjects"], color=GREY), padding=2)
    bars.set(xlabel="subjects with that pattern")
    bars.margins(x=0.1)
    return figure


def courses(visits: pd.DataFrame, measures: dict[str, str]) -> Figure:
    """A panel for each of the `measures`, by its label, with a line over "years" for each "subject" of each "stage".

    This draws individuals, so it is for simulated ones alone.
    """
    figure, axes = canvas(1, len(measures), 3.6, 2.8)
    lines = {}
    for (stage, rows), (ink, mark) in zip(visits.groupby("stage", sort=False), STAGE_STYLES, strict=True):
        for (_, one), (ax, column) in product(rows.groupby("subject"), zip(axes, measures, strict=True)):
            (lines[stage],) = ax.plot(one["years"], one[column], color=ink, marker=mark, ms=3, lw=0.9)
            ax.set(xlabel="years since baseline", ylabel=measures[column])
    figure.legend(lines.values(), lines, title="at baseline", loc="outside right center")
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
