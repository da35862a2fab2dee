"""The files that come with galenb: the papers' published tables and the example study."""

from pathlib import Path

import pandas as pd

_PACKAGE = Path(__file__).parents[1]
HOME = _PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent  # a wheel carries both folders inside
DATA, NOTEBOOKS = HOME / "data", HOME / "notebooks"


def published(name: str) -> pd.DataFrame:
    """A table as its paper prints it, such as "gale_table1"."""
    return pd.read_csv(DATA / "published" / f"{name}.csv")
