"""Time galenb beside its peers, and write the tables in docs/speed.md. Name some parts to run just those."""

import sys

from benchmarks import commands, forecast, gale, metric, reading
from benchmarks.pages import write
from benchmarks.timing import Row

PARTS = {part.__name__: part for part in (gale.dense, gale.manifold, gale.floor, gale.cores, gale.grid, gale.search)}
PARTS |= {"metric": metric.measure, "scale": gale.scale, "visits": gale.visits}
PARTS |= {"forecast": forecast.measure, "reading": reading.measure, "start": gale.start}
PARTS |= {part.__name__: part for part in (commands.book, commands.study, commands.tests)}


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def table(rows: list[Row]) -> list[dict[str, object]]:
    """The rows as they are shown, less any column that is empty in all of them."""
    shown = []
    for what, ours, peer, note in rows:
        cells = {"what": what, "galenb": duration(ours), "peer": "", "peer / galenb": "", "note": note}
        if peer:
            ratio = peer / ours
            cells |= {"peer": duration(peer), "peer / galenb": f"{ratio:,.0f}" if ratio > 20 else f"{ratio:.2f}"}
        shown.append(cells)
    used = [column for column in shown[0] if any(cells[column] for cells in shown)]
    return [{column: cells[column] for column in used} for cells in shown]


if __name__ == "__main__":
    names = sys.argv[1:] or list(PARTS)
    if unknown := set(names) - PARTS.keys():
        sys.exit(f"There is no benchmark {min(unknown)!r}; choose from {', '.join(PARTS)}.")
    for name in names:
        write("speed.md", name, table(PARTS[name]()))
