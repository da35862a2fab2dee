"""Time galenb beside its peers, and write the table in docs/speed.md. Name some parts to print just those."""

import re
import sys
from pathlib import Path

from benchmarks import forecast, gale, metric, reading

# Those that report memory come first: a new process starts with its parent's peak.
PARTS = {"scale": gale.scale, "visits": gale.visits, "metric": metric.measure}
PARTS |= {part.__name__: part for part in (gale.dense, gale.manifold, gale.floor, gale.cores, gale.grid, gale.search)}
PARTS |= {"forecast": forecast.measure, "reading": reading.measure, "start": gale.start}
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"


def seconds(value: float | None) -> str:
    return (
        ""
        if value is None
        else f"{1000 * value:.3g} ms"
        if value < 0.9995
        else f"{value:.3g} s"
        if value < 999
        else f"{value:,.0f} s"
    )


if __name__ == "__main__":
    lines = ["| what | galenb | peer | peer / galenb | note |", "|---|---|---|---|---|"]
    for name in sys.argv[1:] or PARTS:
        if name not in PARTS:
            sys.exit(f"There is no benchmark {name!r}; choose from {', '.join(PARTS)}.")
        for row in PARTS[name]():
            ours, peer = row["ours_s"], row["peer_s"]
            ratio = "" if not peer else f"{peer / ours:,.0f}" if peer > 20 * ours else f"{peer / ours:.2f}"
            lines.append(f"| {row['what']} | {seconds(ours)} | {seconds(peer)} | {ratio} | {row['note']} |")
            print(lines[-1], flush=True)
    if not sys.argv[1:]:
        table = "\n".join(lines)
        text = re.sub(
            r"(?s)(<!-- table -->\n).*(<!-- end -->)", lambda m: f"{m[1]}{table}\n{m[2]}", PAGE.read_text("utf-8")
        )
        PAGE.write_text(text, "utf-8")
