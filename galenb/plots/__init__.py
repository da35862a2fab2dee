"""A tidy DataFrame in, a Figure out. Importing this sets the one style that all figures share."""

import re
from collections.abc import Iterable
from itertools import cycle

import matplotlib as mpl
import seaborn as sns
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, PINK, GREY, YELLOW, SKY = PALETTE = sns.color_palette("colorblind").as_hex()
MARKS = "osD^vPX*<>"  # for lines that colour alone might not tell apart
STAGE_STYLES = ((SKY, "o"), (ORANGE, "s"), ("0.25", "^"))  # the colour and the mark of NC, MCI and AD
COLOURS = {
    **dict.fromkeys(["GALE", "DIML", "proximal"], BLUE),
    **dict.fromkeys(["Trajectory", "Forecaster", "Stager"], RED),
    **dict.fromkeys(["original", "kNN"], GREEN),
    **dict.fromkeys(["PCA", "LMNN", "corrected"], PURPLE),
    **dict.fromkeys(["mean of the visits", "LDA"], "black"),
    **dict.fromkeys(["DIML, flat prior", "printed"], BROWN),
    "RCA": ORANGE,
}

sns.set_theme(context="paper", style="ticks", palette=PALETTE, font="DejaVu Sans")
mpl.rcParams.update(
    {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.use_mathtext": False,
        "figure.constrained_layout.use": True,
        "legend.frameon": False,
        "pdf.fonttype": 42,
    }
)


def colour(method: str) -> str:
    """A method's colour, the same in every figure. Plain controls are grey."""
    return COLOURS.get(method, GREY)


def colours(methods: Iterable[str]) -> dict[str, str]:
    """A colour for each of these methods. One that has none of its own, such as a reader's, takes a spare one."""
    names = list(dict.fromkeys(methods))
    taken = {GREY, *(COLOURS.get(name) for name in names)}
    spare = cycle([shade for shade in ("black", *PALETTE) if shade not in taken])
    return {name: COLOURS.get(name) or next(spare) for name in names}


def plain(text: object) -> str:
    """A user's name for something, safe to draw: Matplotlib would read what stands between two $ as a formula.

    It would also leave a name that starts with _ out of a legend.
    """
    return re.sub("^_", " _", str(text).replace("$", r"\$"))


def canvas(rows: int = 1, columns: int = 1, width: float = 3.4, height: float = 2.7, **options: object) -> tuple:
    """A Figure and its axes, in panels of this size in inches. It is shown only when passed to `Page.figure`."""
    figure = Figure(figsize=(width * columns, height * rows))
    return figure, figure.subplots(rows, columns, **options)  # type: ignore[call-overload]
