"""The figures of the forecast and staging benchmarks, and one subject's forecast."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from galenb.plots import GREY, canvas, colour, plain


def contests(table: pd.DataFrame) -> Figure:
    """A panel for each "contest": the "gain" and its interval in each "cohort", and in "all" of them pooled."""
    panels = table.groupby("contest", sort=False)
    figure, axes = canvas(panels.ngroups, 1, 7.0, 1.9, squeeze=False, height_ratios=panels.size() + 1)
    for ax, (contest, part) in zip(axes[:, 0], panels, strict=True):
        for height, row in enumerate(part.itertuples()):
            ink, width = (colour(row.method), 2.5) if row.cohort == "all" else (GREY, 1.2)
            ax.plot([row.low, row.high], [height, height], color=ink, linewidth=width)
            ax.plot(row.gain, height, "o", color=ink, ms=2 + 2 * width)
        ax.axvline(0, color="k", linewidth=0.8)
        names = [plain(name) for name in part.cohort.replace("all", "pooled")]
        ax.set(yticks=range(len(part)), yticklabels=names, ylim=(len(part) - 0.4, -0.6))
        ax.set(title=contest, xlabel=f"{part.method.iloc[0]}'s gain ({part.unit.iloc[0]})")
    return figure


def gains(table: pd.DataFrame) -> Figure:
    """Our methods' gains: a panel for each task, and a line for each rival."""
    panels = table.groupby("inputs", sort=False)
    marks = dict(zip(table.cohort[table.cohort != "all"].unique(), cycle("^vsDPX<>*")))
    figure, axes = canvas(panels.ngroups, 1, 7.0, 3.4, squeeze=False, height_ratios=panels.rival.nunique() + 2)
    legend = {}
    for ax, (given, part) in zip(axes[:, 0], panels, strict=True):
        rivals, ours = list(part.rival.unique()), "Stager" if given == "staging" else "Forecaster"
        for row in part.itertuples():
            height = rivals.index(row.rival)
            if row.cohort == "all":
                ink = "k" if row.rival == "best control" else colour(row.rival)
                ax.plot([row.low, row.high], [height, height], color=ink, linewidth=2)
                (legend["pooled, with 95% interval"],) = ax.plot(row.gain, height, "o", color=ink, ms=6)
            else:
                style = {"color": "0.3", "markerfacecolor": "none", "ms": 4.5, "markeredgewidth": 0.6}
                (legend[plain(row.cohort)],) = ax.plot(row.gain, height + 0.3, marks[row.cohort], **style)
        ax.axvline(0, color=colour(ours), linewidth=1)
        ax.set(yticks=range(len(rivals)), yticklabels=rivals, ylim=(len(rivals) - 0.3, -0.6))
        if given == "staging":
            ax.set(title="Staging from markers", xlabel="Stager's gain in balanced accuracy (points)")
        else:
            ax.set(title=f"Forecast from {given}", xlabel="Forecaster's cut in RMSE (%)")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=2)
    return figure


def histories(courses: pd.DataFrame, score: str) -> Figure:
    """A panel for each "title": by "years", the "history", the "forecast", and any score that was "held out".

    The forecast's intervals are in "low 50" to "high 90". This draws individuals, so keep it out of reports on real
    people.
    """
    panels = courses.groupby("title", sort=False)
    figure, axes = canvas(1, panels.ngroups, max(3.0, 5.4 / panels.ngroups), 2.7, sharey=True, squeeze=False)
    ink = colour("Forecaster")
    for ax, (title, one) in zip(axes[0], panels, strict=True):
        for percent, opacity in ((90, 0.16), (50, 0.4)):
            low, high = one[f"low {percent}"], one[f"high {percent}"]
            ax.fill_between(one["years"], low, high, color=ink, alpha=opacity, lw=0, label=f"{percent}%")
        ax.plot(one["years"], one["forecast"], color=ink, label="forecast")
        ax.plot(one["years"], one["history"], "o-", color=GREY, label="history")
        if "held out" in one:
            ax.plot(one["years"], one["held out"], "kx", label="held out")
        ax.set(xlabel="years since baseline", ylabel=plain(score), title=plain(title))
        ax.label_outer()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
