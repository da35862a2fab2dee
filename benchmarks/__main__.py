"""Time galenb beside its peers, and write the tables in docs/speed.md. Name some parts to run just those."""

import sys

from benchmarks import commands, forecast, gale, metric, reading
from benchmarks.pages import write

# Those that report memory come first: a new process starts with its parent's peak.
PARTS = {"scale": gale.scale, "visits": gale.visits, "metric": metric.measure}
PARTS |= {part.__name__: part for part in (gale.dense, gale.manifold, gale.floor, gale.cores, gale.grid, gale.search)}
PARTS |= {"forecast": forecast.measure, "reading": reading.measure, "start": gale.start}
PARTS |= {part.__name__: part for part in (commands.book, commands.study, commands.tests)}


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def table(rows: list[dict]) -> list[dict[str, object]]:
    """The rows as they are shown, less any column that is empty in all of them."""
    shown = []
    for row in rows:
        ours, peer = row["ours_s"], row["peer_s"]
        cells = {"what": row["what"], "galenb": duration(ours), "peer": "", "peer / galenb": "", "note": row["note"]}
        if peer:
            ratio = peer / ours
            cells |= {"peer": duration(peer), "peer / galenb": f"{ratio:,.0f}" if ratio > 20 else f"{ratio:.2f}"}
        shown.append(cells)
    used = [column for column in shown[0] if any(cells[column] for cells in shown)]
    return [{column: cells[column] for column in used} for cells in shown]


if __name__ == "__main__":
    names = sys.argv[1:] or list(PARTS)
    for name in set(names) - PARTS.keys():
        sys.exit(f"There is no benchmark {name!r}; choose from {', '.join(PARTS)}.")
    for name in names:
        write("speed.md", name, table(PARTS[name]()))
