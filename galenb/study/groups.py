"""Groups of markers that rise and fall together, and so must be judged together.

A model that is given two copies of a marker leans half on each. Spoil one, and the other still tells much of the story,
so neither looks important. Spoiled together, they show what they are worth. No score or diagnosis is read here.
"""

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from galenb.cohort import Cohort
from galenb.history import moments

LINKED = 0.5  # the mean correlation at which two groups become one: the usual mark of a strong correlation
MOST_GROUPS = 90  # each costs two predictions for every subject; this is as many as the AAL atlas has regions
MOST_COMPARED = 2000  # markers whose correlations are held at once, which takes 32 MB
FEWEST_FOR_FACTOR = 10  # markers in a modality; with fewer, a common factor cannot be told from a group of copies
STRONGEST_FACTOR = 0.6  # that is discounted, so that markers which correlate by 0.8 are always linked


def marker_groups(cohort: Cohort) -> list[list[str]]:
    """Every marker, in exactly one group. A group may span modalities, as two tools' hippocampal volumes do."""
    modality = pd.Series({marker: name for name, markers in cohort.modalities.items() for marker in markers})
    if modality.empty:
        return []
    means = cohort.features[modality.index].groupby(cohort.owner).mean()
    groups = _clusters(means, modality)

    # Where there are too many, the modalities that have the most give some up: their groups grow larger.
    homes = pd.Series([modality[group[0]] for group in groups])
    bounded = []
    for name, allowed in _shares(homes.value_counts(sort=False)).items():
        own = [group for group, home in zip(groups, homes, strict=True) if home == name]
        bounded += _merged(own, means, allowed)
    return bounded


def _clusters(means: pd.DataFrame, modality: pd.Series) -> list[list[str]]:
    """The markers that are linked. A very wide table is taken in runs of neighbours, since linked SNPs are near."""
    groups = []
    for start in range(0, means.shape[1], MOST_COMPARED):
        run = means.iloc[:, start : start + MOST_COMPARED]
        links = _beyond_common_factor(_correlations(run), modality[run.columns].to_numpy())
        labels = hierarchy.fcluster(_tree(links), 1 - LINKED, "distance") if len(links) > 1 else np.zeros(1)
        groups += [run.columns[labels == label].tolist() for label in pd.unique(labels)]
    return groups


def _correlations(means: pd.DataFrame) -> np.ndarray:
    """The size of each pair's correlation. A gap counts as the mean, so markers that few subjects share seem unlike."""
    values = means.to_numpy(float)
    mean, deviation = moments(values)
    Z = np.nan_to_num((values - mean) / deviation)
    lengths = np.linalg.norm(Z, axis=0)
    Z /= np.where(lengths > 0, lengths, 1)
    return np.abs(Z.T @ Z)


def _beyond_common_factor(correlations: np.ndarray, modality: np.ndarray) -> np.ndarray:
    """The correlations, less what all of a modality's markers share. That alone would make the whole brain one group.

    If one factor gives every pair a correlation of c, then a pair with r has (r - c) / (1 - c) once it is held fixed.
    """
    links = correlations.copy()
    for name in pd.unique(modality):
        own = np.flatnonzero(modality == name)
        if len(own) >= FEWEST_FOR_FACTOR:
            block = correlations[np.ix_(own, own)]
            common = min(np.median(squareform(block, checks=False)), STRONGEST_FACTOR)
            links[np.ix_(own, own)] = (block - common) / (1 - common)
    return links


def _tree(links: np.ndarray) -> np.ndarray:
    """Join the two most closely linked groups, again and again."""
    distances = squareform(1 - links, checks=False).clip(0)
    return hierarchy.linkage(distances, "average")


def _shares(wanted: pd.Series) -> pd.Series:
    """How many groups each modality may have: all that it wants, up to the highest limit that keeps to the total."""
    limit = MOST_GROUPS
    while limit > 1 and wanted.clip(upper=limit).sum() > MOST_GROUPS:
        limit -= 1
    return wanted.clip(upper=limit)


def _merged(groups: list[list[str]], means: pd.DataFrame, allowed: int) -> list[list[str]]:
    """At most `allowed` groups. Neighbours are joined evenly, so that no group grows large enough to win by size."""
    if len(groups) <= allowed:
        return groups
    if len(groups) <= MOST_COMPARED:  # make neighbours of the groups that are most alike
        correlations = _correlations(means[[group[0] for group in groups]])
        groups = [groups[k] for k in hierarchy.leaves_list(_tree(correlations))]
    runs = np.array_split(np.arange(len(groups)), allowed)
    return [[marker for k in run for marker in groups[k]] for run in runs]
