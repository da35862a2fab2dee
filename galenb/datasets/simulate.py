"""A seeded cohort of the GALE paper's shape, in which one latent course drives imaging, scores and diagnosis.

A subject's *course* is 0 for a typical control, 1 for MCI and 2 for AD, and only ever rises. Like those in `anatomy`,
the figures here are round numbers of the size seen in ageing cohorts. They are not data.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from galenb.clinical import SCORE_RANGES, STRUCTURES
from galenb.cohort import Cohort
from galenb.datasets import anatomy
from galenb.estimators import require_count
from galenb.shapes import SHAPES, shape_features

STAGES = ("NC", "MCI", "AD")
GROUP_SIZES = np.array([208, 171, 77])  # the GALE paper's
WITH_MASKS = np.array([161, 104, 56])  # the DIML paper's
FEWEST_SIMULATED = 6  # subjects, which puts one in the smallest group

# The visits and the course.
MONTHS = np.array([0, 6, 12, 24, 36])
NO_MONTH = -1
CHANCE_OF_SKIPPING = {NO_MONTH: 0.55, 6: 0.05, 12: 0.05, 24: 0.1, 36: 0.25}  # a subject skips at most one visit
YEARLY_RISE = (0.03, 0.15, 0.27)  # of the course, for a typical subject in each stage
RISE_SPREAD = 0.5  # between subjects, on a log scale

# The people.
SHARE_MALE = 0.55
MEAN_AGE, AGE_SD = 75, 6
MEAN_EDUCATION, EDUCATION_SD, EDUCATION_RANGE = 15.5, 3, (6, 20)  # in years
FEMALE_ICV, MALE_EXCESS, ICV_SD = 1.45e6, 0.17e6, 1.2e5  # in mm³
USUAL_ICV = 1.55e6  # of the head that has `anatomy`'s healthy volumes
VBM_POWER, FREESURFER_POWER = 0.4, 0.8  # a volume grows as this power of the ICV

# The scans, on a log scale. The four parts of a subject's own anatomy have squares that sum to about 1.
N_NETWORKS = 6
WHOLE_BRAIN, BY_NETWORK, BOTH_SIDES, ONE_SIDE = 0.35, 0.5, 0.6, 0.5
SCAN_NOISE, REGION_NOISE = 0.006, 0.018
YEARLY_LOSS = 0.003  # to age, in every region
AGEING_AS_COURSE = 0.055  # a year of age also takes as much from a region as this much of the course does

# The genotypes.
SNP_BLOCK = 12
RISK_BLOCKS = 5
RISK_SHIFT = 0.2  # of such a block's haplotype, in deviations for each stage
LINKAGE = 0.85  # the correlation of a SNP's liability with its block's haplotype
ALLELE_FREQUENCIES = (0.05, 0.5)

# The scores. Cognitive reserve is in units of the course.
RESERVE_SD = 0.2
RESERVE_FROM_EDUCATION = 0.3  # between the least and the most educated
KNACK = 0.8  # the spread of subjects' lasting knack for a test, beside the day's noise

# The hippocampal masks, in mm.
GRID = np.ogrid[-12:13, -27:28, -10:11]
MISALIGNMENT = 0.25
LENGTH, HEIGHT = 3, 0.8  # beside a width of 1
BEND, OFF_CENTRE = 120, 2  # the long axis follows the parabola x = y² / BEND − OFF_CENTRE


def simulate(n_subjects: int = 456, n_snps: int = 1224, seed: int = 0) -> Cohort:
    """Simulate a cohort. People, genes, scans, tests and masks each have their own stream of random numbers."""
    require_count("n_subjects", n_subjects, least=FEWEST_SIMULATED)
    require_count("n_snps", n_snps)
    people, genes, scans, tests, masks = np.random.default_rng(seed).spawn(5)

    group = draw_stages(people, GROUP_SIZES, n_subjects)
    has_masks = np.zeros(n_subjects, bool)
    for stage, share in enumerate(WITH_MASKS / GROUP_SIZES):
        members = np.flatnonzero(group == stage)
        has_masks[members[: round(share * len(members))]] = True

    skipped = people.choice(list(CHANCE_OF_SKIPPING), n_subjects, p=list(CHANCE_OF_SKIPPING.values()))
    skipped[has_masks & (skipped == 12)] = NO_MONTH  # the second mask comes from that visit
    owner, visit = np.nonzero(skipped[:, None] != MONTHS)
    years = MONTHS[visit] / 12

    start = group + people.beta(2, 2, n_subjects) - 0.5  # within half a stage of the group's typical member
    rate = np.interp(start, range(len(STAGES)), YEARLY_RISE) * people.lognormal(0, RISE_SPREAD, n_subjects)
    course = start[owner] + rate[owner] * years

    male = people.random(n_subjects) < SHARE_MALE
    age = people.normal(MEAN_AGE, AGE_SD, n_subjects)
    education = people.normal(MEAN_EDUCATION, EDUCATION_SD, n_subjects).clip(*EDUCATION_RANGE).round()
    icv = people.normal(FEMALE_ICV + MALE_EXCESS * male, ICV_SD)

    regions = anatomy.VBM | anatomy.FREESURFER
    imaging = _imaging(scans, regions, owner, course, ageing=age[owner] + years - MEAN_AGE)
    volumes = [name for name in regions if not name.endswith("thickness")]
    powers = np.where(np.isin(volumes, list(anatomy.VBM)), VBM_POWER, FREESURFER_POWER)
    imaging[volumes] *= (icv[owner, None] / USUAL_ICV) ** powers
    snps = pd.DataFrame(genotypes(genes, start, n_snps)[owner], columns=[f"snp{j:04d}" for j in range(n_snps)])

    shapes = np.full((len(owner), len(SHAPES)), np.nan)
    hippocampi = imaging[list(STRUCTURES["Hippocampus"])].to_numpy()
    for row in np.flatnonzero(has_masks[owner] & (years == 1)):
        baseline = np.searchsorted(owner, owner[row])
        before = hippocampal_masks(masks, hippocampi[baseline])
        after = hippocampal_masks(masks, hippocampi[row])
        shapes[row] = shape_features(before, after)

    head = {
        "id": [f"sim{i:04d}" for i in owner],
        "years": years,
        "ICV": icv[owner],
        "AGE": age[owner].round(1),
        "SEX": np.where(male, "M", "F")[owner],
        "EDUCATION": education[owner],
        "DX": np.array(STAGES)[np.digitize(course, [0.5, 1.5])],  # the nearest stage
    }
    scores = _scores(tests, owner, course, education)
    return Cohort.from_frame(
        pd.concat([pd.DataFrame(head), pd.DataFrame(shapes, columns=SHAPES), imaging, snps, scores], axis=1),
        subject="id",
        time="years",
        modalities={"VBM": list(anatomy.VBM), "FS": list(anatomy.FREESURFER), "SNP": list(snps)},
        scores=list(anatomy.SCORES),
        diagnosis="DX",
        covariates=["AGE", "SEX", "EDUCATION"],
        icv="ICV",
        shapes=SHAPES,
        name="Simulated cohort",
        simulated=True,
        credit="Simulated by galenb. No person's data is in it.",
        stages=STAGES,
        volumes=volumes,
        static=["SNP"],
        structures=STRUCTURES,
        planted=tuple(name for name, (_, loss, _) in regions.items() if loss != anatomy.DIFFUSE),
        min_follow_ups=3,
    )


def draw_stages(rng: np.random.Generator, sizes: np.ndarray, n_subjects: int) -> np.ndarray:
    """Each subject's stage, in a random order, with the stages in proportion to these `sizes`."""
    edges = np.round(np.cumsum(sizes) / sizes.sum() * n_subjects)
    return np.searchsorted(edges, rng.permutation(n_subjects), side="right")


def _imaging(
    rng: np.random.Generator, regions: dict, owner: np.ndarray, course: np.ndarray, ageing: np.ndarray
) -> pd.DataFrame:
    """On a log scale: healthy size, less disease and ageing, plus the subject's own anatomy and the scan's noise."""
    healthy, loss, spread = np.array(list(regions.values())).T
    n, d = owner[-1] + 1, len(regions)
    # A region's left and right are neighbours in `regions`, so repeating a column gives both sides the same value.
    networks = np.repeat(rng.normal(size=(N_NETWORKS, d // 2)), 2, axis=1) / np.sqrt(N_NETWORKS)
    own = (
        WHOLE_BRAIN * rng.normal(size=(n, 1))
        + BY_NETWORK * rng.normal(size=(n, N_NETWORKS)) @ networks
        + BOTH_SIDES * np.repeat(rng.normal(size=(n, d // 2)), 2, axis=1)
        + ONE_SIDE * rng.normal(size=(n, d))
    )
    noise = SCAN_NOISE * rng.normal(size=(len(owner), 1)) + REGION_NOISE * rng.normal(size=(len(owner), d))
    change = np.outer(course, loss) + np.outer(ageing, YEARLY_LOSS * np.sign(loss) + AGEING_AS_COURSE * loss)
    return pd.DataFrame(healthy * np.exp(spread * own[owner] - change + noise), columns=list(regions))


def genotypes(rng: np.random.Generator, start: np.ndarray, n_snps: int) -> np.ndarray:
    """Allele counts in linkage blocks. The first few blocks are more common further along the course."""
    block = np.arange(n_snps) // SNP_BLOCK
    haplotypes = rng.normal(size=(2, len(start), block[-1] + 1))
    haplotypes[..., :RISK_BLOCKS] += RISK_SHIFT * (start - start.mean())[:, None]
    own = rng.normal(size=(2, len(start), n_snps))
    liability = LINKAGE * haplotypes[..., block] + np.sqrt(1 - LINKAGE**2) * own
    frequencies = rng.uniform(*ALLELE_FREQUENCIES, n_snps)
    has_allele = liability > -ndtri(frequencies)  # on each of the two chromosomes
    return has_allele.sum(axis=0)


def _scores(rng: np.random.Generator, owner: np.ndarray, course: np.ndarray, education: np.ndarray) -> pd.DataFrame:
    """Each score follows the course, shifted by cognitive reserve, a knack for that test and the day's noise."""
    education_rank = ndtr((education - MEAN_EDUCATION) / EDUCATION_SD)  # from 0 to 1
    reserve = RESERVE_SD * rng.normal(size=len(education)) + RESERVE_FROM_EDUCATION * (education_rank - 0.5)
    scores = {}
    for name, ((nc, mci, ad), noise) in anatomy.SCORES.items():
        # A line runs from MCI through NC, and another through AD. Both go on well past them, to courses of −2 and 8.
        expected = np.interp(course - reserve[owner], [-2, 1, 8], [3 * nc - 2 * mci, mci, 7 * ad - 6 * mci])
        chance = KNACK * rng.normal(size=len(education))[owner] + rng.normal(size=len(owner))
        scores[name] = (expected + noise * chance).round().clip(*SCORE_RANGES[name])
    return pd.DataFrame(scores)


def hippocampal_masks(rng: np.random.Generator, volumes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left and right masks of these volumes (mm³): bent ellipsoids on a 1 mm grid, registered with a small error."""
    masks = []
    for volume in volumes:
        x, y, z = (axis + rng.normal(0, MISALIGNMENT) for axis in GRID)
        radius = (volume / (4 / 3 * np.pi * LENGTH * HEIGHT)) ** (1 / 3)
        across = x + OFF_CENTRE - y**2 / BEND
        masks.append((z / HEIGHT) ** 2 < radius**2 - across**2 - (y / LENGTH) ** 2)
    return masks[0], masks[1]
