"""Small simulated worlds with stated knobs, for mapping when a method wins. They are not models of the disease.

Each knob follows from how a method works, and none was set by looking at a method's result.
"""

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.datasets import anatomy
from galenb.datasets.simulate import SNP_BLOCK, STAGES, WITH_MASKS, draw_stages, genotypes
from galenb.metric.selection import Selection

N_REGIONS = 40
N_FACTORS = 3  # that lie behind the regions. The first is the disease.
N_VISITS = 6  # a year apart. The last one's score is the target.
OWN_ANATOMY = 0.5  # the spread of a region around what the factors give it, which is about 1
N_NUISANCES = 2  # directions of a subject's own, such as how they lie in the scanner
SCORE_NOISE = 0.3
STAGE_GAP = 2.0  # deviations of the noise between one stage and the next, in both staging worlds


def visits_world(
    *,
    nuisance: float = 0.0,
    decline: float = 0.0,
    noise: float = 0.3,
    n_snps: int = 0,
    heritability: float = 0.0,
    missing: float = 0.0,
    n_subjects: int = 300,
    seed: int = 0,
) -> Cohort:
    """A cohort in which you choose what changes between visits.

    Parameters
    ----------
    nuisance : float, default=0
        How much each scan is disturbed, per region, along two directions that are the subject's own.
    decline : float, default=0
        How far the disease advances in a year, on average, in deviations between subjects. It varies by subject.
    noise : float, default=0.3
        How much each scan is disturbed, in every region apart.
    n_snps : int, default=0
        The number of SNPs, which come in linked blocks of 12.
    heritability : float, default=0
        The share of the score's baseline signal that comes from the first block of SNPs, and not from the disease.
    missing : float, default=0
        The chance that a visit between the first and the last is missed.
    n_subjects : int, default=300
    seed : int, default=0

    Returns
    -------
    Cohort
        With the modality "MRI", the modality "SNP" if there are any, and one score, "score".

    Examples
    --------
    >>> visits_world(nuisance=2, n_snps=12, n_subjects=20).features.shape
    (120, 52)
    """
    people, scans, genes, attendance = np.random.default_rng(seed).spawn(4)
    owner = np.repeat(np.arange(n_subjects), N_VISITS)
    years = np.tile(np.arange(N_VISITS), n_subjects)

    factors = people.normal(size=(n_subjects, N_FACTORS))[owner]
    factors[:, 0] += decline * people.exponential(size=n_subjects)[owner] * years
    loadings = people.normal(size=(N_FACTORS, N_REGIONS)) / np.sqrt(N_FACTORS)
    regions = factors @ loadings + OWN_ANATOMY * people.normal(size=(n_subjects, N_REGIONS))[owner]

    directions = people.normal(size=(n_subjects, N_NUISANCES, N_REGIONS)) / np.sqrt(N_NUISANCES)
    amounts = scans.normal(size=(len(owner), N_NUISANCES))
    regions += nuisance * np.einsum("vk,vkd->vd", amounts, directions[owner])
    regions += noise * scans.normal(size=regions.shape)

    blocks = {"MRI": pd.DataFrame(regions).add_prefix("region")}
    signal = factors[:, 0]
    if n_snps:
        counts = genotypes(genes, np.zeros(n_subjects), n_snps)
        burden = counts[:, :SNP_BLOCK].sum(axis=1)
        burden = (burden - burden.mean()) / burden.std()
        signal = np.sqrt(1 - heritability) * signal + np.sqrt(heritability) * burden[owner]
        blocks["SNP"] = pd.DataFrame(counts[owner]).add_prefix("snp")
    score = signal + SCORE_NOISE * scans.normal(size=len(owner))

    attended = (attendance.random(len(owner)) >= missing) | (years == 0) | (years == N_VISITS - 1)
    table = pd.concat([pd.DataFrame({"id": owner, "years": years, "score": score}), *blocks.values()], axis=1)
    return Cohort.from_frame(
        table[attended],
        subject="id",
        time="years",
        modalities={name: list(block) for name, block in blocks.items()},
        static=["SNP"] if n_snps else [],
        scores=["score"],
        trust=["*"],
        name="Simulated world",
        simulated=True,
    )


def staging_world(n_subjects: int, n_features: int, *, even: bool, seed: int = 0) -> Selection:
    """Subjects in three ordered stages, with the DIML paper's shares and an MMSE that follows the stage.

    Parameters
    ----------
    n_subjects, n_features : int
    even : bool
        If true, every feature carries an equal share of the signal, in noise of its own: the plain distance is
        already a good one. If false, one feature carries it all, and all of them share a nuisance, as volumes share
        the size of the head: a learned distance has much to gain.
    seed : int, default=0

    Returns
    -------
    Selection

    Examples
    --------
    >>> staging_world(30, 4, even=True).X.shape
    (30, 4)
    """
    rng = np.random.default_rng(seed)
    y = draw_stages(rng, WITH_MASKS, n_subjects)
    course = y + rng.uniform(-0.5, 0.5, n_subjects)
    means, test_noise = anatomy.SCORES["MMSE"]
    mmse = np.interp(course, [0, 1, 2], means) + test_noise * rng.normal(size=n_subjects)

    X = rng.normal(size=(n_subjects, n_features))
    if even:
        X += STAGE_GAP / np.sqrt(n_features) * course[:, None]
    else:
        X[:, 0] += STAGE_GAP * course
        X += rng.normal(size=(n_subjects, 1))
    table = pd.DataFrame(X).add_prefix("feature")
    return Selection(table, np.ones(n_features, bool), y, mmse, STAGES, "Simulated.")
