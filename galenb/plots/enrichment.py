"""Figures for GALE's experiments."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from galenb.plots import GREY, MARKS, ORANGE, canvas, colour, colours, plain


def gaps(table: pd.DataFrame, reference: str) -> Figure:
    """Each representation's gap to the reference, with its interval, by protocol and regressor."""
    table = table[table.representation != reference]
    inks = colours([reference, *table.representation])
    figure, axes = canvas(1, table.protocol.nunique(), sharex=True, sharey=True, squeeze=False)
    axes = axes[0]
    for ax, (protocol, own) in zip(axes, table.groupby("protocol", sort=False), strict=True):
        groups = own.groupby("representation", sort=False)
        for k, (name, row) in enumerate(groups):
            offset = 0.6 * (k + 0.5) / groups.ngroups - 0.3
            at, spread = np.arange(len(row)) + offset, row.high - row.difference
            ax.errorbar(row.difference, at, xerr=spread, fmt="o", ms=4, color=inks[name], label=plain(name))
        ax.axvline(0, color=inks[reference], lw=1)
        ax.set_yticks(range(len(row)), row.regressor.map(plain))
        ax.set(title=protocol, ylim=(len(row) - 0.5, -0.5))
    figure.supxlabel(f"relative RMSE minus that of the {reference} features (points)", size="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def heat_map(found: pd.DataFrame, most: int = 4) -> Figure:
    """Test error over (γ1, γ2), averaged over folds and at its best r, with a panel for each of a few γ3."""
    means = found.groupby(["γ3", "γ1", "γ2", "r"]).test.mean().groupby(["γ3", "γ1", "γ2"]).min().unstack()
    levels = means.index.unique("γ3")
    levels = levels[np.unique(np.linspace(0, len(levels) - 1, most).round().astype(int))]
    figure, axes = canvas(1, len(levels), width=2.7, squeeze=False)
    limits = {"vmin": means.min(axis=None), "vmax": means.max(axis=None)}
    for ax, gamma3 in zip(axes[0], levels, strict=True):
        panel = means.loc[gamma3].rename(index="{:g}".format, columns="{:g}".format).iloc[::-1]
        sns.heatmap(panel, ax=ax, cmap="cividis", annot=len(panel) <= 5, fmt=".1f", cbar=False, **limits)
        ax.set_title(f"γ3 = {gamma3:g}")
    figure.colorbar(axes[0, 0].collections[0], ax=axes, label="RMSE, % of the score's spread")
    return figure


def modalities(errors: pd.DataFrame) -> Figure:
    """Relative error for each combination of modalities, pooled over the scores, with a mark for each regressor."""
    means = errors.pivot_table("relative", "modalities", "regressor", sort=False)
    figure, ax = canvas(width=6.2, height=1.1 + 0.36 * len(means))
    offsets = np.linspace(-0.35, 0.35, means.shape[1] + 2)[1:-1]
    for regressor, offset, mark in zip(means, offsets, cycle(MARKS)):
        heights = np.arange(len(means)) + offset
        ax.plot(means[regressor], heights, mark, ms=4.5, color=colour("GALE"), label=plain(regressor))
    ax.axhspan(len(means) - 1.5, len(means) - 0.5, color=GREY, alpha=0.15, lw=0)  # all the modalities together
    for between_rows in np.arange(1, len(means)) - 0.5:
        ax.axhline(between_rows, color=GREY, lw=0.3)
    ax.axvline(100, color=GREY, lw=0.8)
    ax.set_yticks(range(len(means)), means.index.map(plain))
    ax.set(xlabel="RMSE, % of that from predicting the mean", ylim=(len(means) - 0.5, -0.5))
    figure.legend(loc="outside right center", title="regressor")
    return figure


def ranked(ranking: pd.DataFrame, weight: str = "length of the row of W0", most: int = 20) -> Figure:
    """The heaviest features of each modality."""
    figure, axes = canvas(
        1, ranking.modality.nunique(), width=4, height=0.9 + 0.16 * min(most, len(ranking)), squeeze=False
    )
    for ax, (modality, own) in zip(axes[0], ranking.groupby("modality", sort=False), strict=True):
        top = own.nlargest(most, "weight").iloc[::-1]
        ax.barh(top.feature.map(plain), top.weight, color=np.where(top.planted, ORANGE, colour("GALE")))
        ax.axvline(own.weight.median(), color="black", lw=0.8, ls=":")
        ax.set(title=plain(modality), xlabel=weight)
        ax.margins(y=0.01)
    handles = [Patch(color=ORANGE, label="planted")] * bool(ranking.planted.any())
    handles += axes[0, 0].plot([], [], color="black", lw=0.8, ls=":", label="median of the modality")
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure


def brains(maps: dict[str, Any], from_zero: bool = False) -> Figure:
    """Each NIfTI image on slices of the MNI template, from the entorhinal cortex up to the parietal lobe.

    Only values above 0 are coloured, so an image with none shows the bare template. The colours start at the least
    of those values, or else `from_zero`.
    """
    from nilearn import plotting
    from nilearn.image import new_img_like

    figure = Figure(figsize=(9, 2.2 * len(maps)), layout="constrained")
    for row, (title, image) in enumerate(maps.items()):
        positive = image.get_fdata().clip(0)
        values = positive[positive > 0]
        slices = {
            "figure": figure,
            "axes": figure.add_axes((0, 1 - (row + 1) / len(maps), 1, 0.85 / len(maps))),
            "display_mode": "z",
            "cut_coords": [-30, -18, -6, 10, 30, 50],
        }
        if values.size:
            plotting.plot_stat_map(
                new_img_like(image, positive),
                cmap="viridis",
                vmin=0 if from_zero else values.min() * 0.999,
                vmax=values.max(),
                threshold=min(1e-9, values.min() / 2),
                symmetric_cbar=False,
                resampling_interpolation="nearest",
                cbar_tick_format="%.2f" if values.max() >= 0.05 else "%.1e",  # two decimals would show little but 0
                **slices,
            )
        else:
            plotting.plot_anat(black_bg=False, colorbar=False, **slices)
        figure.text(0, 1 - (row + 0.1) / len(maps), plain(title))
    figure.set_layout_engine("none")
    return figure
