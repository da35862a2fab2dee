"""Figures of how a result depends on a knob, and of where real cohorts lie among the simulated worlds."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from galenb.plots import GREY, canvas, colours, plain


def curves(table: pd.DataFrame, y: str, label: str, columns: int = 3, level: float = 0) -> Figure:
    """A panel for each "knob", with a line for each "method" over that knob's values, which are in "at".

    The values are drawn evenly spaced. If the table has "low" and "high", they give a band. A thin line marks `level`.
    """
    panels = table.groupby("knob", sort=False)
    rows = -(-panels.ngroups // columns)
    figure, axes = canvas(rows, columns, 3.1, 2.5, sharey=True, squeeze=False)
    inks = colours(table.method)
    lines: dict[str, Any] = {}
    for ax, (knob, panel) in zip(axes.flat, panels, strict=False):
        ticks = list(dict.fromkeys(panel["at"]))
        for method, line in panel.groupby("method", sort=False):
            x = [ticks.index(at) for at in line["at"]]
            (lines[plain(method)],) = ax.plot(x, line[y], "o-", ms=3, color=inks[method])
            if "low" in line:
                ax.fill_between(x, line.low, line.high, color=inks[method], alpha=0.15, lw=0)
        ax.axhline(level, color=GREY, lw=0.8)
        ax.set(xlabel=knob, xticks=range(len(ticks)), xticklabels=[f"{at:.4g}".replace("e+0", "e") for at in ticks])
    for ax in axes.flat[panels.ngroups :]:
        ax.remove()
    figure.supylabel(label, size="medium")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=min(len(lines), 5))
    return figure


def places(worlds: pd.DataFrame, cohorts: pd.DataFrame, x: str, y: str, label: str) -> Figure:
    """Simulated worlds as dots that are coloured by their "gain", and cohorts as named crosses, on the same axes."""
    figure, ax = canvas(width=5.6, height=3.6)
    reach = np.abs(worlds["gain"]).max()
    dots = ax.scatter(worlds[x], worlds[y], 70, worlds["gain"], cmap="PuOr", vmin=-reach, vmax=reach, edgecolor="k")
    figure.colorbar(dots, label=label)
    for k, (name, cohort) in enumerate(cohorts.dropna(subset=[x, y]).sort_values(y).iterrows()):
        ax.plot(cohort[x], cohort[y], "k+")
        short = plain(str(name).partition(" (")[0])
        ax.annotate(short, (cohort[x], cohort[y]), (5, 3 if k % 2 else -7), textcoords="offset points", size=7)
    ax.set(xlabel=f"{x} (%)", ylabel=f"{y} (%)")
    ax.margins(0.12)
    return figure
