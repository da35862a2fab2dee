"""A seeded cohort of the GALE paper's shape, in which one latent course drives imaging, scores and diagnosis."""

from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from galenb.clinical import SCORE_RANGES, STRUCTURES
from galenb.cohort import Cohort
from galenb.datasets import anatomy
from galenb.shapes import SHAPES, shape_features

STAGES = ("NC", "MCI", "AD")
GROUP_SIZES = np.array([208, 171, 77])  # the GALE paper's
WITH_MASKS = np.array([161, 104, 56])  # the DIML paper's
MONTHS = np.array([0, 6, 12, 24, 36])
SNP_BLOCK = 12
RISK_SNPS = 5


def simulate(n_subjects: int = 456, n_snps: int = 1224, seed: int = 0) -> Cohort:
    """Simulate a cohort. The course is 0 for a typical control, 1 for MCI and 2 for AD, and only ever rises."""
    for name, value, least in (("n_subjects", n_subjects, 6), ("n_snps", n_snps, 1)):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    people, genes, scans, tests, masks = np.random.default_rng(seed).spawn(5)
    edges = np.round(np.cumsum(GROUP_SIZES) / GROUP_SIZES.sum() * n_subjects)
    group = np.searchsorted(edges, people.permutation(n_subjects), side="right")
    has_masks = np.zeros(n_subjects, bool)
    for stage, share in enumerate(WITH_MASKS / GROUP_SIZES):
        members = np.flatnonzero(group == stage)
        has_masks[members[: round(share * len(members))]] = True

    skipped = people.choice([-1, 6, 12, 24, 36], n_subjects, p=[0.55, 0.05, 0.05, 0.1, 0.25])
    skipped[has_masks & (skipped == 12)] = -1
    owner, visit = np.nonzero(skipped[:, None] != MONTHS)
    years = MONTHS[visit] / 12
    start = group + people.beta(2, 2, n_subjects) - 0.5
    rate = np.interp(start, [0, 1, 2], [0.03, 0.15, 0.27]) * people.lognormal(0, 0.5, n_subjects)
    course = start[owner] + rate[owner] * years

    male = people.random(n_subjects) < 0.55
    age, education = people.normal(75, 6, n_subjects), people.normal(15.5, 3, n_subjects).clip(6, 20).round()
    icv = people.normal(1.45e6 + 0.17e6 * male, 1.2e5)
    regions = anatomy.VBM | anatomy.FREESURFER
    volumes = [name for name in regions if not name.endswith("thickness")]
    imaging = _imaging(scans, regions, owner, course, age[owner] + years - 75)
    imaging[volumes] *= (icv[owner, None] / 1.55e6) ** np.where(np.isin(volumes, list(anatomy.VBM)), 0.4, 0.8)
    snps = pd.DataFrame(genotypes(genes, start, n_snps)[owner], columns=[f"snp{j:04d}" for j in range(n_snps)])

    shapes = np.full((len(owner), len(SHAPES)), np.nan)
    hippocampi = imaging[list(STRUCTURES["Hippocampus"])].to_numpy()
    for row in np.flatnonzero(has_masks[owner] & (years == 1)):
        baseline = np.searchsorted(owner, owner[row])
        shapes[row] = shape_features(*(hippocampal_masks(masks, hippocampi[at]) for at in (baseline, row)))

    head = {"id": [f"sim{i:04d}" for i in owner], "years": years, "ICV": icv[owner], "AGE": age[owner].round(1)}
    head |= {"SEX": np.where(male, "M", "F")[owner], "EDUCATION": education[owner]}
    head |= {"DX": np.array(STAGES)[np.digitize(course, [0.5, 1.5])]} | dict(zip(SHAPES, shapes.T, strict=True))
    return Cohort.from_frame(
        pd.concat([pd.DataFrame(head), imaging, snps, _scores(tests, owner, course, education)], axis=1),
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


def _imaging(
    rng: np.random.Generator, regions: dict, owner: np.ndarray, course: np.ndarray, ageing: np.ndarray
) -> pd.DataFrame:
    """On a log scale: healthy size, less disease and ageing, plus the subject's own anatomy and the scan's noise."""
    healthy, loss, spread = np.array(list(regions.values())).T
    n, d = owner[-1] + 1, len(regions)
    networks = np.repeat(rng.normal(size=(6, d // 2)), 2, axis=1) / np.sqrt(6)  # left and right are neighbours
    own = (
        0.35 * rng.normal(size=(n, 1))
        + 0.5 * rng.normal(size=(n, 6)) @ networks
        + 0.6 * np.repeat(rng.normal(size=(n, d // 2)), 2, axis=1)
        + 0.5 * rng.normal(size=(n, d))
    )
    noise = 0.006 * rng.normal(size=(len(owner), 1)) + 0.018 * rng.normal(size=(len(owner), d))
    change = np.outer(course, loss) + np.outer(ageing, 0.003 * np.sign(loss) + 0.055 * loss)
    return pd.DataFrame(healthy * np.exp(spread * own[owner] - change + noise), columns=list(regions))


def genotypes(rng: np.random.Generator, start: np.ndarray, n_snps: int) -> np.ndarray:
    """Allele counts in linkage blocks. The first few blocks are more common further along the course."""
    block = np.arange(n_snps) // SNP_BLOCK
    haplotypes = rng.normal(size=(2, len(start), block[-1] + 1))
    haplotypes[..., :RISK_SNPS] += 0.2 * (start - start.mean())[:, None]
    liability = 0.85 * haplotypes[..., block] + np.sqrt(1 - 0.85**2) * rng.normal(size=(2, len(start), n_snps))
    return (liability > -ndtri(rng.uniform(0.05, 0.5, n_snps))).sum(axis=0)


def _scores(rng: np.random.Generator, owner: np.ndarray, course: np.ndarray, education: np.ndarray) -> pd.DataFrame:
    """Each score follows the course, shifted by cognitive reserve, a knack for that test and the day's noise."""
    reserve = 0.2 * rng.normal(size=len(education)) + 0.3 * (ndtr((education - 15.5) / 3) - 0.5)
    scores = {}
    for name, ((nc, mci, ad), noise) in anatomy.SCORES.items():
        expected = np.interp(course - reserve[owner], [-2, 1, 8], [3 * nc - 2 * mci, mci, 7 * ad - 6 * mci])
        chance = 0.8 * rng.normal(size=len(education))[owner] + rng.normal(size=len(owner))
        scores[name] = (expected + noise * chance).round().clip(*SCORE_RANGES[name])
    return pd.DataFrame(scores)


def hippocampal_masks(rng: np.random.Generator, volumes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left and right masks of these volumes (mm³): bent ellipsoids on a 1 mm grid, registered with a small error."""
    masks = []
    for volume in volumes:
        x, y, z = (axis + rng.normal(0, 0.25) for axis in np.ogrid[-12:13, -27:28, -10:11])
        radius = (volume / (4 / 3 * np.pi * 3 * 0.8)) ** (1 / 3)
        masks.append((z / 0.8) ** 2 < radius**2 - (x + 2 - y**2 / 120) ** 2 - (y / 3) ** 2)
    return masks[0], masks[1]
