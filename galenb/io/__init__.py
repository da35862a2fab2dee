"""Users' files: the study file and the tables that it names, and saved models."""

from collections.abc import Sequence
from pathlib import Path

from galenb.cohort import Cohort


def is_study(source: str) -> bool:
    """Whether a notebook's `cohort` parameter names a study file, and not a cohort for `load`."""
    return source.lower().endswith(".toml")


def read_cohort(path: str | Path, alleles: Sequence[str] = ()) -> Cohort:
    """Read the cohort that a study file describes.

    Parameters
    ----------
    path : str or Path
        The study file: a short TOML file that names your tables and says what their columns mean.
    alleles : sequence of str, default=()
        Feature names such as "rs7412_T", from the cohort that a model was fitted on. Where a PLINK file counts that
        SNP's other allele, its counts are turned round.

    Returns
    -------
    cohort : Cohort
        The tables, checked and joined. Its `about.intake` counts the rows that were dropped, with the reasons.

    Raises
    ------
    ValueError
        If the study fails a check. The one error lists its problems, by file, row and column.

    See Also
    --------
    Cohort.from_frame : The same checks, for a table that is already in Python.

    Examples
    --------
    >>> import galenb
    >>> from galenb.home import DATA
    >>> cohort = galenb.read_cohort(DATA / "example" / "study.toml")
    >>> len(cohort), list(cohort.modalities)
    (80, ['VBM', 'FS', 'SNP'])
    """
    from galenb.io.assemble import assemble  # here, so that `import galenb` does not wait for pydantic

    return assemble(Path(path), alleles)
