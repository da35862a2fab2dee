"""The tables that the papers print."""

import pandas as pd

from galenb.home import DATA


def published(name: str) -> pd.DataFrame:
    """A table as its paper prints it, such as "gale_table1"."""
    return pd.read_csv(DATA / "published" / f"{name}.csv")
