"""A subject's pairs, kept as points, against the plain list of their differences."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import laplacian

import galenb
from galenb.gale import pairs
from galenb.gale.objective import Subject

EDGES = np.array([0, 20, 40, 45])


def follow_ups(seed, gaps):
    rng = np.random.default_rng(seed)
    visits = 1000 + rng.normal(size=(rng.integers(0, 9), 45))
    visits[:, 40:] = 7  # a modality that never changes
    visits[2:3] = visits[:1][: len(visits[2:3])]  # a visit that repeats another
    if gaps == "whole modalities":
        visits[np.repeat(rng.random((len(visits), 3)) < 0.3, np.diff(EDGES), axis=1)] = np.nan
    if gaps == "scattered":
        visits[rng.random(visits.shape) < 0.1] = np.nan
    return visits


@pytest.mark.parametrize("gaps", ["none", "whole modalities", "scattered"])
@pytest.mark.parametrize("seed", range(12))
def test_the_points_give_every_difference_and_the_basis_spans_just_those(seed, gaps):
    visits = follow_ups(seed, gaps)
    each_pair = sorted((j, k) for k, j in combinations(range(len(visits)), 2))
    plain = np.nan_to_num(np.reshape([visits[j] - visits[k] for j, k in each_pair], (-1, 45)))
    plain = plain[plain.any(axis=1)]

    subject = Subject.of(np.zeros(45), visits, EDGES)
    np.testing.assert_allclose(subject.differences() * subject.lengths[:, None], plain, atol=1e-10)
    assert len(subject.B) == (np.linalg.matrix_rank(plain, tol=1e-9) if len(plain) else 0)
    W = np.random.default_rng(seed).normal(size=(45, 3))
    assert subject.inconsistency(W) == pytest.approx(2 * np.linalg.norm(plain @ W, axis=1).sum())


def test_pulls_are_the_laplacian_times_the_points():
    rng = np.random.default_rng(0)
    points, ends, weights = rng.normal(size=(6, 4)), np.int32(list(combinations(range(6), 2))), rng.random(15)
    graph = coo_array((weights, ends.T), shape=(6, 6))
    np.testing.assert_allclose(pairs.pulls(points, ends, weights), laplacian(graph + graph.T) @ points)


def test_a_subject_with_many_visits_keeps_no_matrix_with_a_row_for_each_pair():
    subject = Subject.of(np.zeros(45), np.random.default_rng(0).normal(size=(100, 45)), EDGES)
    assert len(subject.lengths) == 4950 and subject.points.shape == (100, 45)
    assert max(np.size(part) for part in vars(subject).values()) == 2 * 4950


@pytest.mark.parametrize(
    ("n_visits", "gaps", "words"), [(3000, 0, "22,477,505 such pairs"), (1000, 0.2, "Fill the gaps")]
)
def test_sizes_past_the_limits_are_refused(n_visits, gaps, words):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(5 * n_visits, 40))).add_prefix("x")
    table = table.mask(rng.random(table.shape) < gaps).assign(id=np.arange(5).repeat(n_visits), years=table.index / 365)
    cohort = galenb.Cohort.from_frame(table, subject="id", time="years", modalities={"M": ["x*"]}, trust=["*"])
    with pytest.raises(ValueError, match=words):
        galenb.GALE(2).fit(cohort)
