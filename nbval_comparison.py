"""How a notebook's fresh output is held against the stored one.

Words and whole numbers must match. Each decimal number is judged by itself: it may move by one unit in its last place,
by the share `tolerance` of its own size, and by the amount `margin`. A cell sets those two with tags such as
`tolerance:0.02` and `margin:0.5`. A table that is kept but not shown is compared too.
"""

import re
from decimal import Decimal
from itertools import zip_longest

from galenb.report import outputs

DECIMAL = re.compile(r"([-+]?\d+\.\d+(?:e[-+]?\d+)?)")


def differences(stored: list, fresh: list, tolerance: float = 0.0, margin: float = 0.0) -> list[str]:
    """The lines that differ between two lists of a cell's outputs."""
    pairs = zip_longest(lines(stored), lines(fresh), fillvalue="(no line)")
    return [f"stored: {old}\nfresh:  {new}" for old, new in pairs if not close(old, new, tolerance, margin)]


def lines(cell_outputs: list) -> list[str]:
    found = []
    for output in cell_outputs:
        if output.get("name") == "stderr":  # a progress bar as text; one that is a widget has no text
            continue
        found += (output.get("text") or output.get("data", {}).get("text/plain", "")).splitlines()
        item = outputs.item_of(output)
        if item.get("kind") == "figure":
            found.append(f"the figure {item['name']}")
        if item.get("kind") == "table" and not item["shown"]:
            found += outputs.rounded(outputs.unpack(item), item["digits"]).to_string(index=False).splitlines()
    return found


def close(stored: str, fresh: str, tolerance: float, margin: float) -> bool:
    old, new = DECIMAL.split(stored), DECIMAL.split(fresh)
    if [words.split() for words in old[::2]] != [words.split() for words in new[::2]]:
        return False
    for a, b in zip(old[1::2], new[1::2], strict=True):
        last_place = 1.01 * 10.0 ** Decimal(a).as_tuple().exponent
        if abs(float(a) - float(b)) > last_place + tolerance * abs(float(a)) + margin:
            return False
    return True
