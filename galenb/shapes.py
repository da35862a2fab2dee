"""DIML's five shape features: how far a follow-up's hippocampal masks agree with the baseline's."""

import numpy as np
from scipy.special import rel_entr

SHAPES = ("Hipp-Dice-L", "Hipp-Dice-R", "Hipp-Dice-LR", "Hipp-MI-L", "Hipp-MI-R")


def shape_features(before: tuple[np.ndarray, np.ndarray], after: tuple[np.ndarray, np.ndarray]) -> list[float]:
    """The values of `SHAPES`, from (left, right) boolean masks on one grid at two visits."""
    left, right = (_overlap(a, b) for a, b in zip(before, after, strict=True))
    return [_dice(left), _dice(right), _dice(left + right), _information(left), _information(right)]


def _overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Voxels counted by (in a, in b), within the box that holds both, so that empty margins change nothing."""
    if a.shape != b.shape:
        raise ValueError(f"Masks of shapes {a.shape} and {b.shape} are on different grids. Co-register them first.")
    if not (a.any() and b.any()):
        raise ValueError("A hippocampal mask is empty.")
    union = a | b
    box = 1
    for other_axes in ((1, 2), (0, 2), (0, 1)):
        slices = np.flatnonzero(union.any(axis=other_axes))
        box *= slices[-1] - slices[0] + 1
    both = np.count_nonzero(a & b)
    only_a = np.count_nonzero(a) - both
    only_b = np.count_nonzero(b) - both
    neither = box - both - only_a - only_b
    return np.array([[neither, only_b], [only_a, both]])


def _dice(counts: np.ndarray) -> float:
    return float(2 * counts[1, 1] / (counts[1].sum() + counts[:, 1].sum()))


def _information(counts: np.ndarray) -> float:
    """Mutual information, in nats."""
    joint = counts / counts.sum()
    return float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())
