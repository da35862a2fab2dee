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
    """The Forecaster's gain on each score and its interval, in percent of the error of the last score carried on."""
    figure, axes = canvas(width=5.6, height=0.9 + 0.22 * len(table))
    carried = table["RMSE"] + table["gain"]
    percent = 100 * table[["gain", "gain low", "gain high"]].div(carried.where(carried > 0), axis=0)
    names = [plain(name) for name in table.index]
    axes.hlines(names, percent["gain low"], percent["gain high"], color=colour("Forecaster"))
    axes.plot(percent["gain"], names, "o", color=colour("Forecaster"))
    axes.axvline(0, color=GREY, linestyle="--")
    axes.set(xlabel="RMSE saved, against carrying the last score forward (%)", ylim=(len(table) - 0.5, -0.5))
    return figure


def stage_calibration(table: pd.DataFrame) -> Figure:
    """A panel for each "stage": groups' "observed" shares, from "low" to "high", against the "predicted" ones."""
    panels = table.groupby("stage", sort=False)
    figure, axes = canvas(1, panels.ngroups, 2.5, 2.6, sharey=True, squeeze=False)
    for ax, (stage, groups) in zip(axes[0], panels, strict=True):
        ax.plot([0, 1], [0, 1], "--", color=GREY)
        ax.vlines(groups["predicted"], groups["low"], groups["high"], color=colour("Stager"))
        ax.plot(groups["predicted"], groups["observed"], "o", color=colour("Stager"))
        ax.set(title=plain(stage), xlabel="predicted probability", ylabel="share in that stage")
        ax.label_outer()
    return figure
