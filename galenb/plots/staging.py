"""The figures of the DIML experiments."""

from itertools import cycle

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from galenb.plots import BLUE, GREY, MARKS, canvas, colour, colours, plain


def strengths(table: pd.DataFrame, most: int = 16) -> Figure:
    """A panel for each "task": each "feature"'s "strength", with its interval from "low" to "high", in order."""
    panels = table.groupby("task", sort=False)
    figure, axes = canvas(1, panels.ngroups, 3.9, 1 + 0.2 * min(most, panels.size().max()), sharex=True, squeeze=False)
    for ax, (task, rows) in zip(axes[0], panels, strict=True):
        top = rows.nlargest(most, "strength").iloc[::-1]
        ax.barh(top.feature.map(plain), top.strength, color=GREY)
        ax.hlines(range(len(top)), top.low, top.high, color="black", lw=1)
        ax.set(title=plain(task), xlabel="strength of the correlation with the label, |r|")
    return figure


def differences(gaps: pd.DataFrame, reference: str) -> Figure:
    """Paired differences in balanced accuracy, from `paired`: a row of panels for each task, a column for each set."""
    gaps = gaps[gaps["method"] != reference]
    tasks, sets, methods = (list(gaps[column].unique()) for column in ("task", "features", "method"))
    inks = colours([reference, *methods])
    figure, axes = canvas(len(tasks), len(sets), 2.7, 2.0, sharex=True, sharey=True, squeeze=False)
    for row in gaps.itertuples():
        ax, leaky = axes[tasks.index(row.task), sets.index(row.features)], row.protocol == "paper"
        height, ink = methods.index(row.method) + (-0.17 if leaky else 0.17), inks[row.method]
        ax.plot([row.low, row.high], [height, height], color=ink)
        ax.plot(row.difference, height, "o", color=ink, markerfacecolor="white" if leaky else ink)
        ax.set_title(plain(f"{row.task}, {row.features}"))
    for ax in axes.flat:
        ax.axvline(0, color=colour(reference), linewidth=0.8)
        ax.set(
            yticks=range(len(methods)), yticklabels=[plain(name) for name in methods], ylim=(len(methods) - 0.5, -0.5)
        )
    figure.supxlabel(
        f"balanced accuracy minus {reference}'s (points); hollow: the paper's protocol, filled: leak-free", size=9
    )
    return figure


def confusion_matrices(shares: pd.DataFrame, methods: list[str]) -> Figure:
    """From `confusions`: each method's matrix of true stages against called ones."""
    stages = shares["true"].unique()
    mean = shares.pivot_table("share", ["method", "true"], "called")
    side = 0.7 + 0.4 * len(stages)
    figure, axes = canvas(1, len(methods), side, side, sharey=True, squeeze=False)
    shades = sns.light_palette(BLUE, as_cmap=True)
    for ax, method in zip(axes[0], methods, strict=True):
        matrix = mean.loc[method].loc[stages, stages].rename(index=plain, columns=plain)
        sns.heatmap(matrix, vmin=0, vmax=100, cmap=shades, cbar=False, ax=ax)
        for (row, column), share in np.ndenumerate(matrix):
            ax.text(column + 0.5, row + 0.5, f"{share:.0f}", ha="center", va="center", color="w" if share > 60 else "k")
        ax.set(title=plain(method), xlabel="called", ylabel="true stage")
        ax.tick_params(axis="y", rotation=0)
        ax.label_outer()
    return figure


def cobweb(shares: pd.DataFrame, methods: list[str]) -> Figure:
    """From `confusions`: a spoke for each kind of error, a polygon for each method and for chance, a web a protocol."""
    errors = shares[shares["true"] != shares["called"]]
    mean = errors.pivot_table("share", ["protocol", "method"], ["true", "called"], sort=False)
    protocols, angles = errors["protocol"].unique(), np.linspace(0, 2 * np.pi, mean.shape[1] + 1)
    figure, axes = canvas(1, len(protocols), 4.6, 4.0, subplot_kw={"polar": True}, squeeze=False)
    inks = colours(methods) | {"chance": GREY}
    top = 20 * np.ceil(mean.loc[:, [*methods, "chance"], :].to_numpy().max() / 20 + 1e-9)
    for ax, protocol in zip(axes[0], protocols, strict=True):
        for method, mark in zip([*methods, "chance"], cycle(MARKS)):
            radii = np.resize(mean.loc[protocol, method], len(angles))
            style = "--" if method == "chance" else f"{mark}-"
            ax.plot(angles, radii, style, ms=3.5, lw=1, color=inks[method], label=plain(method))
        ax.set_xticks(angles[:-1], [plain(f"{true}\n→ {called}") for true, called in mean.columns])
        ax.set(
            title="the paper's protocol" if protocol == "paper" else protocol,
            ylim=(0, top),
            yticks=np.arange(20, top + 1, 20),
            rlabel_position=30,
        )
        ax.yaxis.set_major_formatter("{x:.0f}%")
        ax.tick_params(axis="x", pad=12)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=len(methods) + 1)
    return figure
