"""Writing a benchmark's tables into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def write(page: str, name: str, rows: list[dict[str, object]]) -> None:
    """Print a table, and put it on a page, between <!-- its name --> and <!-- end -->."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(table, flush=True)
    marked = rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)"
    text = (DOCS / page).read_text("utf-8")
    if not re.search(marked, text):
        raise ValueError(f"{page} has no place for the table {name!r}.")
    (DOCS / page).write_text(re.sub(marked, lambda marks: marks[1] + table + marks[2], text), "utf-8")
