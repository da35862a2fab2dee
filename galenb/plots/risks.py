"""The figure of how well risks held."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from galenb.plots import GREY, RED, canvas

MARGIN = 1.05  # the axes reach this much beyond the highest risk that is drawn


def calibration(table: pd.DataFrame) -> Figure:
    """Each group's "observed" risk, from "low" to "high", against its "predicted" one. True risks lie on the line."""
    figure, ax = canvas(width=3.6, height=3.6)
    top = MARGIN * table[["predicted", "high"]].to_numpy().max()
    ax.plot([0, top], [0, top], "--", color=GREY, label="predicted = observed")
    ax.vlines(table["predicted"], table["low"], table["high"], color=RED)
    ax.plot(table["predicted"], table["observed"], "o", color=RED, clip_on=False, label="a group, with 95% interval")
    ax.set(xlim=(0, top), ylim=(0, top), aspect="equal", xlabel="predicted risk", ylabel="observed risk")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center")
    return figure
