"""Which values of a column are too odd to take on trust. Arrays only: `checks` turns them into questions."""

import numpy as np

# What SPSS, SAS, REDCap, NACC and ADNI users type for a gap.
NEGATIVE_CODES = (-1, -4, -7, -8, -9, -77, -88, -98, -99, -99.9, -777, -888, -998, -999, -999.9, -9999, -99999)
NINES = (999, 999.9, 9999, 99999, 999999)
OTHER_CODES = (77, 88, 88.8, 95, 96, 97, 98, 99, 99.9, 777, 888, 888.8, 995, 996, 997, 998, 7777, 8888, 9998)
CODES = (*NEGATIVE_CODES, *NINES, *OTHER_CODES)

CODE_APART = 2  # a code is this many times further from zero than every other value, or else the only one below zero
FEWEST_OTHERS = 3  # values that it takes to say where a column lies
SHORT_SCALE = 3  # -1 is a step on a scale of whole numbers that ends here or lower, such as -1, 0, 1

SLIP_APART = 4  # times its nearest value. A slipped decimal point gives ten, less the spread between subjects.
SLIP_BEYOND_TAIL = 1.5  # and, on a log scale, this many times as far from it as that value is from the median
FEWEST_FOR_SLIPS = 10
MOST_ZEROS = 0.1  # a structure that a larger share of scans lack is just small


def gap_codes(values: np.ndarray, is_time: bool = False) -> np.ndarray:
    """Which values are a usual code for a gap, and stand apart from the rest. An age of 88 among others does not."""
    coded = np.isin(values, CODES)
    rest = values[~coded & ~np.isnan(values)]
    if len(rest) < FEWEST_OTHERS:
        return coded & (values <= -9) & bool(len(rest) and rest.min() >= 0)
    apart = np.abs(values) > CODE_APART * np.abs(rest).max()
    if rest.min() >= 0:
        on_short_scale = not is_time and rest.max() <= SHORT_SCALE and (rest % 1 == 0).all()
        apart |= values < (-1 if on_short_scale else 0)
    return coded & apart


def slips(values: np.ndarray, is_volume: bool) -> np.ndarray:
    """Which values lie beyond a break in the column that its own tail cannot explain.

    A skewed column thins out gradually, with each step small beside the length of its tail. A slip leaves one long
    step. A score may really be near zero, so only its large values count; a volume's small ones count too.
    """
    sizes = np.abs(values)
    present = np.sort(sizes[sizes > 0])
    if len(present) < FEWEST_FOR_SLIPS:
        return np.zeros(len(values), bool)
    logs, middle = np.log(present), len(present) // 2
    odd = sizes > present[middle + _last_before_break(logs[middle:])]
    if is_volume:
        smallest = present[middle - _last_before_break(-logs[middle::-1])]
        odd |= (sizes > 0) & (sizes < smallest)
        none = values <= 0
        if none.sum() <= MOST_ZEROS * len(present) and SLIP_APART * smallest > present[middle]:
            odd |= none
    return odd


def _last_before_break(logs: np.ndarray) -> int:
    """In rising logarithms that start at the median, the position of the last that belongs with the median."""
    steps, tails = np.diff(logs), logs[:-1] - logs[0]
    breaks = np.flatnonzero(steps > np.maximum(np.log(SLIP_APART), SLIP_BEYOND_TAIL * tails))
    return int(breaks[0]) if len(breaks) else len(logs) - 1
