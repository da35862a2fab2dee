import numpy as np
import pandas as pd
import pytest

import galenb
from galenb.shapes import shape_features

NAN = np.nan


@pytest.fixture
def cohort():
    table = pd.DataFrame(
        [
            ("b", 24, 5.0, NAN, NAN, "AD"),
            ("a", 6, 1.0, 2, 30, "NC"),
            ("b", 0, 3.0, NAN, 27, "MCI"),
            ("a", 18, 2.0, NAN, 28, "MCI"),
            ("b", 12, NAN, 1, 25, "MCI"),
            ("c", 0, 7.0, 0, 20, "AD"),
        ],
        columns=["id", "month", "volume", "snp", "MMSE", "DX"],
    )
    modalities = {"MRI": ["volume"], "SNP": ["snp"]}
    return galenb.Cohort.from_frame(
        table, subject="id", time="month", static=["SNP"], modalities=modalities, scores=["MMSE"], diagnosis="DX"
    )


def test_visits_are_ordered_from_each_baseline(cohort):
    frame = cohort.to_frame()
    assert list(frame) == ["subject", "time", "diagnosis", "volume", "snp", "MMSE"]
    assert frame.subject.tolist() == list("aabbbc")
    np.testing.assert_array_equal(
        frame[["time", "volume", "snp"]].T, [[0, 1, 0, 1, 2, 0], [1, 2, 3, NAN, 5, 7], [2, 2, 1, 1, 1, 0]]
    )
    assert cohort.about.stages == ("NC", "MCI", "AD")


def test_hold_out_removes_the_last_scored_visit_and_all_later_ones(cohort):
    history, y, horizon = cohort.hold_out("MMSE")
    assert history.subjects.tolist() == ["a", "b"]
    assert history.time.tolist() == [0, 0]
    assert (y.tolist(), horizon.tolist()) == ([28, 25], [1, 1])
    with pytest.raises(ValueError, match="Did you mean 'MMSE'"):
        cohort.hold_out("mmse")


def test_indexing_by_position_mask_and_as_scikit_learn_does(cohort):
    assert cohort.shape == (3,)
    assert cohort[[2, 0, 0], ...].to_frame().volume.tolist() == [7, 1, 2, 1, 2]
    assert cohort[np.array([False, True, False])].subjects.tolist() == cohort[1].subjects.tolist() == ["b"]
    assert cohort[:].fingerprint == cohort.fingerprint != cohort[:2].fingerprint


def test_the_simulator_has_both_papers_shapes(simulated):
    stage = pd.Series(simulated.diagnosis[simulated.first])
    assert stage.value_counts().to_dict() == {"NC": 208, "MCI": 171, "AD": 77}
    masked = simulated.owner[simulated.shapes.notna().all(axis=1)]
    assert stage[masked].value_counts().to_dict() == {"NC": 161, "MCI": 104, "AD": 56}
    assert [len(columns) for columns in simulated.modalities.values()] == [90, 56, 1224]
    assert simulated.n_visits.min() == 4
    assert set(simulated.time * 12) == {0, 6, 12, 24, 36}
    assert len(simulated.about.ranges) == 9
    assert all(simulated.scores[name].between(*limits).all() for name, limits in simulated.about.ranges.items())


def test_the_simulator_is_seeded_and_links_neighbouring_snps(simulated):
    one, again, other = (galenb.load("simulated", n_subjects=12, seed=seed).fingerprint for seed in (1, 1, 2))
    assert one == again != other
    links = simulated.only(["SNP"]).features.iloc[simulated.first, :24].corr().to_numpy()
    assert links[:12, :12].min() > 0.2 > np.abs(links[:12, 12:]).mean()


def test_the_inclusion_rule_counts_each_step():
    oasis = galenb.load("oasis2")
    assert (len(oasis), len(oasis.time), len(galenb.include(oasis)[0])) == (150, 373, 150)
    kept, counts = galenb.include(oasis, min_follow_ups=3)
    assert counts.subjects.tolist() == [150, 150, 150, 13]
    assert kept.n_visits.min() == 4


def test_icv_adjustment_is_a_regression_on_baseline_controls(simulated):
    train, new = simulated[:300], simulated[300:]
    controls = train.first[train.diagnosis[train.first] == "NC"]
    slope = np.polyfit(train.icv[controls], train.features["Left-Hippocampus"][controls], 1)[0]
    adjusted = galenb.ICVAdjuster().fit(train).transform(new)
    expected = new.features["Left-Hippocampus"] - slope * (new.icv - train.icv[controls].mean())
    np.testing.assert_allclose(adjusted.features["Left-Hippocampus"], expected)
    assert adjusted.features["lh_precuneus_thickness"].equals(new.features["lh_precuneus_thickness"])


def test_shape_features_worked_on_paper():
    before, after = np.zeros((2, 9, 9, 9), bool)
    before[0, 0, :2], after[0, 0, 1:3] = True, True  # three voxels in the box: only before, both, only after
    dice_left, dice_right, dice_both, left, _ = shape_features((before, before), (after, before))
    assert (dice_left, dice_right, dice_both) == (0.5, 1, 0.75)
    assert left == pytest.approx(np.log(1.5 * 1.5 * 0.75) / 3)
