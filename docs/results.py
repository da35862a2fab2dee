"""Write the tables of results.md, and the README's pictures, from the outputs that are stored in the notebooks.

Run `python docs/results.py` after `./run_all.sh --refresh`. A table stands between <!-- its name --> and <!-- end -->.
"""

import re
from base64 import b64decode

import nbformat
import pandas as pd

import galenb
from galenb.home import HOME, NOTEBOOKS
from galenb.report import outputs

PAGE = HOME / "docs" / "results.md"
PICTURES = {  # each file, with the notebook and the name of its figure there
    HOME / "docs" / "gale-idea.png": ("00", "gale idea"),
    HOME / "docs" / "diml-idea.png": ("00", "diml idea"),
    HOME / "docs" / "does-it-help.png": ("11", "papers"),
}


def stored(number: str) -> dict[str, pd.DataFrame]:
    return galenb.read_tables(next(NOTEBOOKS.glob(f"{number}_*.ipynb")))


def markdown(table: pd.DataFrame, digits: int) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *outputs.rounded(table, digits).to_numpy()]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)


def pooled_gains() -> pd.DataFrame:
    """Our methods against each rival, over all the real cohorts."""
    gains = stored("11")["gains"].query("cohort == 'all'")
    figures = gains.apply("{0.gain:+.1f} ({0.low:+.1f} to {0.high:+.1f})".format, axis=1)
    return gains.assign(figures=figures).pivot_table("figures", "rival", "inputs", "first", sort=False).reset_index()


def table(name: str) -> str:
    """The table that a marker such as "05 verdicts" names: a notebook's number, then the table's name there."""
    if name == "pooled gains":
        return markdown(pooled_gains(), 1)
    number, _, title = name.partition(" ")
    return markdown(stored(number)[title], 1)


def page() -> str:
    """The page as it should be."""
    return re.sub(
        r"(?s)<!-- (.+?) -->\n.*?<!-- end -->",
        lambda block: f"<!-- {block[1]} -->\n{table(block[1])}\n<!-- end -->",
        PAGE.read_text("utf-8"),
    )


def picture(number: str, name: str) -> bytes:
    cells = nbformat.read(next(NOTEBOOKS.glob(f"{number}_*.ipynb")), 4).cells
    shown = [output for cell in cells for output in cell.get("outputs", []) if "image/png" in output.get("data", {})]
    (figure,) = [output for output in shown if output.metadata[outputs.KEY]["name"] == name]
    return b64decode(figure.data["image/png"])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    for file, source in PICTURES.items():
        file.write_bytes(picture(*source))
