"""Users' files: the study file and the tables that it names, and saved models."""

from collections.abc import Sequence
from pathlib import Path

from galenb.cohort import Cohort


def is_study(source: str) -> bool:
    """Whether a notebook's `cohort` parameter names a study file, and not a cohort for `load`."""
    return source.lower().endswith(".toml")


def read_cohort(path: str | Path, alleles: Sequence[str] = ()) -> Cohort:
    """The cohort that a study file describes. A bad study raises one ValueError that lists all its problems.

    `alleles` holds feature names such as "rs7412_T", from the cohort that a model was fitted on. Where a PLINK file
    counts that SNP's other allele, its counts are turned round.
    """
    from galenb.io.assemble import assemble  # here, so that `import galenb` does not wait for pydantic

    return assemble(Path(path), alleles)
