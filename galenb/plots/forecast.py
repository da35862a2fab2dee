"""The figures of the forecast and staging benchmarks, and one subject's forecast."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from galenb.cohort import Cohort
from galenb.plots import GREY, canvas, colour, plain


def gains(table: pd.DataFrame) -> Figure:
    """From `forecast_gains` and `staging_gains`: a panel for each task, and a line for each rival."""
    panels = table.groupby("inputs", sort=False)
    marks = dict(zip(table.cohort[table.cohort != "all"].unique(), cycle("^vsDPX")))
    figure, axes = canvas(1, panels.ngroups, 3.9, 3.9, squeeze=False)
    legend = {}
    for ax, (given, part) in zip(axes[0], panels, strict=True):
        rivals, ours = list(part.rival.unique()), "Stager" if given == "staging" else "Forecaster"
        for row in part.itertuples():
            height = rivals.index(row.rival)
            if row.cohort == "all":
                ink = "k" if row.rival == "best control" else colour(row.rival)
                ax.plot([row.low, row.high], [height, height], color=ink, linewidth=2)
                (legend["pooled, with 95% interval"],) = ax.plot(row.gain, height, "o", color=ink, ms=6)
            else:
                style = {"color": "0.3", "markerfacecolor": "none", "ms": 3.5, "markeredgewidth": 0.6}
                (legend[plain(row.cohort)],) = ax.plot(row.gain, height + 0.3, marks[row.cohort], **style)
        ax.axvline(0, color=colour(ours), linewidth=1)
        ax.set(yticks=range(len(rivals)), yticklabels=rivals, ylim=(len(rivals) - 0.3, -0.6))
        if given == "staging":
            ax.set(title="Staging from markers", xlabel="Stager's gain in balanced accuracy (points)")
        else:
            ax.set(title=f"Forecast from {given}", xlabel="Forecaster's cut in RMSE (%)")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=5)
    return figure


def histories(forecaster: Any, subjects: Cohort, years: float = 3.0) -> Figure:
    """A panel for each subject: their scores, and the forecast from all but the last with its 50% and 90% intervals.

    This draws individuals, so keep it out of reports on real people.
    """
    score = forecaster.score
    history, observed, horizon = subjects.hold_out(score)
    figure, axes = canvas(1, len(history), 3.0, 2.7, sharey=True, squeeze=False)
    for i, ax in enumerate(axes[0]):
        one, ahead = history[i], np.linspace(0, max(years, horizon[i]), 30)
        copies, time = one[np.zeros(len(ahead), int)], one.time[-1] + ahead
        for share in (0.9, 0.5):
            band = forecaster.predict_interval(copies, ahead, share).T
            ax.fill_between(
                time, *band, color=colour("Forecaster"), alpha=0.7 - 0.6 * share, lw=0, label=f"{share:.0%}"
            )
        ax.plot(time, forecaster.predict(copies, ahead), color=colour("Forecaster"), label="forecast")
        ax.plot(one.time, one.score(score), "o-", color=GREY, label="history")
        ax.plot(one.time[-1] + horizon[i], observed[i], "kx", label="held out")
        ax.set(
            xlabel="years since baseline",
            ylabel=plain(score),
            title=plain("" if one.diagnosis[-1] is None else one.diagnosis[-1]),
        )
        ax.label_outer()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
