"""Time galenb beside its peers, and write the table in docs/speed.md. Name some parts to print just those."""

import sys

from benchmarks import forecast, gale, metric, reading
from benchmarks.pages import write

# Those that report memory come first: a new process starts with its parent's peak.
PARTS = {"scale": gale.scale, "visits": gale.visits, "metric": metric.measure}
PARTS |= {part.__name__: part for part in (gale.dense, gale.manifold, gale.floor, gale.cores, gale.grid, gale.search)}
PARTS |= {"forecast": forecast.measure, "reading": reading.measure, "start": gale.start}
COLUMNS = ("what", "galenb", "peer", "peer / galenb", "note")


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
    rows: list[dict[str, object]] = []
    for name in sys.argv[1:] or PARTS:
        if name not in PARTS:
            sys.exit(f"There is no benchmark {name!r}; choose from {', '.join(PARTS)}.")
        for row in PARTS[name]():
            ours, peer = row["ours_s"], row["peer_s"]
            ratio = "" if not peer else f"{peer / ours:,.0f}" if peer > 20 * ours else f"{peer / ours:.2f}"
            cells = (row["what"], seconds(ours), seconds(peer), ratio, row["note"])
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
            print(f"| {' | '.join(cells)} |", flush=True)
    if not sys.argv[1:]:
        write("speed.md", "table", rows)
