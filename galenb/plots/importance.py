"""Figures of what the models rely on, from the table of `study.importance`."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from galenb.plots import BLUE, GREY, canvas, plain

PAGE_WIDTH = 7.5  # inches
ROW_HEIGHT = 0.2  # inches for one name
PANEL_MARGIN = 0.6  # inches for a panel's title and ticks
KEY_HEIGHT = 0.5  # inches for the label and the key under all the panels
MOST_COLUMNS = 3  # of panels that share their names
LONGEST_NAME = 60  # characters, which take about half of the page
LONGEST_TITLE = 26  # characters on a line, which fit over a third of the page
LINEAR_UP_TO = 10  # percent, on an axis that is logarithmic beyond
DWARFING = 100  # percent: beside an importance this large, the others could not be read on a linear axis


def modalities(table: pd.DataFrame) -> Figure:
    """Each modality's importance with its interval, in a panel for each task.

    Every panel has its own scale. It is logarithmic where one input, such as the past scores, dwarfs the others.
    """
    rows = _of_level(table, "modality")
    names = pd.Index(rows["name"].unique())
    n_tasks = rows["task"].nunique()
    n_rows = int(np.ceil(n_tasks / MOST_COLUMNS))
    n_columns = int(np.ceil(n_tasks / n_rows))
    height = PANEL_MARGIN + ROW_HEIGHT * len(names) + KEY_HEIGHT / n_rows
    figure, axes = canvas(n_rows, n_columns, PAGE_WIDTH / n_columns, height, sharey=True, squeeze=False)
    for ax, (task, own) in zip(axes.flat, rows.groupby("task", sort=False), strict=False):
        _panel(ax, own, names)
        if own["importance"].max() > DWARFING:
            ax.set_xscale("symlog", linthresh=LINEAR_UP_TO)
            ax.xaxis.set_major_formatter("{x:g}")
            ax.set_xlabel(f"logarithmic beyond {LINEAR_UP_TO}", size="small")
        ax.set_title(plain(textwrap.fill(task, LONGEST_TITLE)))
    for ax in axes.flat[n_tasks:]:
        ax.remove()
    return _with_key(figure)


def markers(table: pd.DataFrame, most: int = 8) -> Figure:
    """The `most` important groups of markers with their intervals, in a panel for each task, one under another."""
    rows = _of_level(table, "marker")
    tops = {task: own.nlargest(most, "importance") for task, own in rows.groupby("task", sort=False)}
    height = PANEL_MARGIN + ROW_HEIGHT * max(map(len, tops.values())) + KEY_HEIGHT / len(tops)
    figure, axes = canvas(len(tops), 1, PAGE_WIDTH, height, squeeze=False)
    for ax, (task, top) in zip(axes.flat, tops.items(), strict=True):
        _panel(ax, top, pd.Index(top["name"]))
        ax.set_title(plain(task))
    return _with_key(figure)


def _of_level(table: pd.DataFrame, level: str) -> pd.DataFrame:
    rows = table[table["level"] == level]
    if rows.empty:
        raise ValueError(f"The table has no rows of the level {level!r}, so there is nothing to draw.")
    return rows


def _panel(ax: Axes, rows: pd.DataFrame, names: pd.Index) -> None:
    """A dot and a bar for each row, beside its name. The dot is filled where the whole interval is above 0."""
    heights = names.get_indexer(rows["name"])
    clear = (rows["low"] > 0).to_numpy()
    styles = [(clear, BLUE, BLUE, "above 0"), (~clear, GREY, "white", "not clearly above 0")]
    for chosen, ink, fill, label in styles:
        part = rows[chosen]
        ax.hlines(heights[chosen], part["low"], part["high"], color=ink)
        ax.plot(part["importance"], heights[chosen], "o", ms=4.5, color=ink, mfc=fill, mec=ink, mew=1, label=label)
    ax.axvline(0, color="black", lw=0.6, zorder=0)
    ax.set_yticks(range(len(names)), [plain(_shortened(str(name))) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)


def _shortened(name: str) -> str:
    """A long name loses its middle, since its end may say how many more markers there are."""
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _with_key(figure: Figure) -> Figure:
    figure.supxlabel("rise in held-out squared error when swapped between subjects (%, 95% interval)", size="medium")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure
