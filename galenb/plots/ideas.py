"""The idea of each method in a picture. These draw single subjects, so they are for made-up ones alone."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from galenb.plots import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, STAGE_STYLES, canvas

SUBJECT_COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
REACH = 3.7  # of the axes in GALE's picture


def projections(visits: pd.DataFrame, W0: np.ndarray, W: np.ndarray) -> Figure:
    """GALE's idea, with two features and r = 1.

    `visits` is indexed by subject, with each one's baseline first. W0 is (2, 1), and W is (subjects, 2, 1).
    """
    figure, axes = canvas(1, 3, 3.1, 3.0, sharex=True, sharey=True)
    plain_view, shared_view, own_view = axes
    sign = 1 if W0[0, 0] >= 0 else -1  # an axis may point either way, so let it point to the right
    W0, W = sign * W0[:, 0], sign * W[:, :, 0]
    shared_view.axline((0, 0), tuple(W0), color="black", lw=1.2)
    shared_view.annotate("$W_0$", 0.9 * REACH * W0, (-14, 5), textcoords="offset points")
    own_view.axline((0, 0), tuple(W0), color=GREY, lw=0.6)

    for (name, rows), Wi, ink in zip(visits.groupby(level=0), W, SUBJECT_COLOURS, strict=True):
        baseline, *follow_ups = rows.to_numpy()
        for ax in axes:
            ax.scatter(*np.transpose(follow_ups), s=18, c="white", edgecolor=ink, zorder=3)
            ax.scatter(*baseline, s=45, c=ink, zorder=4)
        plain_view.annotate(name, baseline, (6, 4), textcoords="offset points", color=ink, weight="bold")
        _drop(shared_view, baseline, W0, ink)
        for visit in (*follow_ups, baseline):
            _drop(own_view, visit, Wi, ink, marked=visit is baseline)
        own_view.plot(*np.outer(Wi, [0, baseline @ Wi]), color=ink, lw=1.6, label=f"$y_{name}$ = {baseline @ Wi:.1f}")

    plain_view.scatter([], [], s=45, c="black", label="baseline $x_i$")
    plain_view.scatter([], [], s=18, c="white", edgecolor="black", label="follow-up")
    titles = ("1. Subjects and their visits", "2. One axis $W_0$ for everyone", "3. Each subject's own axis $W_i$")
    for ax, title in zip(axes, titles, strict=True):
        ax.set(
            title=title,
            xlabel=f"{visits.columns[0]} (arbitrary units)",
            xlim=(-REACH, REACH),
            ylim=(-REACH, REACH),
            aspect=1,
        )
    plain_view.set_ylabel(f"{visits.columns[1]} (arbitrary units)")
    plain_view.legend(loc="upper left", handletextpad=0, borderaxespad=0)
    own_view.legend(loc="upper left", handlelength=1, labelspacing=0.2)
    return figure


def _drop(ax: Axes, point: np.ndarray, axis: np.ndarray, ink: str, marked: bool = True) -> None:
    """Draw the way from a point to an axis through the origin, and mark where it lands."""
    foot = (point @ axis) * axis
    ax.plot(*np.transpose([point, foot]), ":", color=ink, lw=1)
    if marked:
        ax.plot(*foot, "D", ms=4.5, color=ink, markeredgecolor="black", markeredgewidth=0.5, zorder=5)


def neighbourhoods(subjects: pd.DataFrame, metric: pd.DataFrame, k: int, chosen: int) -> Figure:
    """DIML's idea: the stages' gaps in MMSE, then the k neighbours of the row `chosen`, before and after.

    `subjects` has a "stage", from the healthiest on, an "MMSE", and the two features that label the matrix `metric`.
    """
    figure, (gaps, before, after) = canvas(1, 3, 3.1, 3.0)
    stages = subjects.groupby("stage", sort=False)
    for height, ((stage, rows), (ink, mark)) in enumerate(zip(stages, STAGE_STYLES, strict=True)):
        spread = np.linspace(-0.13, 0.13, len(rows))  # so that equal scores do not hide each other
        gaps.scatter(rows.MMSE, height + spread, s=10, color=ink, marker=mark)
        for ax in (before, after):
            ax.scatter(*rows[metric.columns].to_numpy().T, s=12, color=ink, marker=mark, label=stage)

    means = stages.MMSE.mean()
    gaps.vlines(means, np.arange(len(means)) - 0.5, np.arange(len(means)) + 0.5, color="black", lw=0.8)
    for height, (healthier, worse) in enumerate(pairwise(means)):
        gaps.annotate(
            "", (healthier, height + 0.5), (worse, height + 0.5), arrowprops={"arrowstyle": "<->", "color": "k"}
        )
        gaps.text((healthier + worse) / 2, height + 0.43, f"{healthier - worse:.1f}", ha="center")
    gaps.set(title="1. The gaps between stages", xlabel="MMSE (points)", ylabel="stage", ylim=(len(means) - 0.5, -0.5))
    gaps.set_yticks(range(len(means)), means.index)

    _neighbourhood(before, subjects, pd.DataFrame(np.eye(2), columns=metric.columns), k, chosen, "2. Plain distance")
    _neighbourhood(after, subjects, metric, k, chosen, "3. Learned distance")
    before.legend(loc="upper left", handletextpad=0, borderaxespad=0)
    return figure


def _neighbourhood(ax: Axes, subjects: pd.DataFrame, metric: pd.DataFrame, k: int, chosen: int, title: str) -> None:
    """Join one subject to their k nearest, and outline all that is as near as the last of those."""
    points, M = subjects[metric.columns].to_numpy(), metric.to_numpy()
    differences = points[:, None] - points
    squared = np.sum((differences @ M) * differences, axis=2)
    np.fill_diagonal(squared, np.inf)
    nearest = np.argsort(squared, axis=1)[:, : min(k, len(points) - 1)]

    low, high = points.min() - 0.2, points.max() + 0.2
    grid = np.stack(np.meshgrid(*[np.linspace(low, high, 300)] * 2), axis=-1)
    away = grid - points[chosen]
    edge = squared[chosen, nearest[chosen, -1]]
    ax.contour(*np.moveaxis(grid, -1, 0), np.sum((away @ M) * away, axis=-1), [edge], colors="black", linewidths=1)
    for neighbour in nearest[chosen]:
        ax.plot(*points[[chosen, neighbour]].T, color="black", lw=0.4, zorder=0)
    ax.plot(*points[chosen], "*", ms=9, color=RED, zorder=5)

    stage = subjects.stage.to_numpy()
    alike = stage[nearest] == stage[:, None]
    starred = f"★ is {stage[chosen]}, as are\n{alike[chosen].sum()} of its {alike.shape[1]} nearest.\n"
    ax.text(1, 0.02, f"{starred}Over all subjects: {alike.mean():.0%}", transform=ax.transAxes, ha="right", size=8)
    ax.set(
        title=title,
        xlabel=f"{metric.columns[0]} (arbitrary units)",
        ylabel=f"{metric.columns[1]} (arbitrary units)",
        aspect=1,
    )
