"""Which values of a column are too odd to take on trust. Arrays only: `checks` turns them into questions."""

from collections.abc import Iterable

import numpy as np

# What SPSS, SAS, REDCap, NACC and ADNI users type for a gap: -9, 88, 97, 999, -9998, 999.9 and the like.
_LENGTHS = range(2, 8)
NINES = [10**digits - 1 for digits in _LENGTHS if digits > 2] + [999.9, 999.99, 9999.9, 9999.99]
NEAR_NINES = [10**digits - less for digits in _LENGTHS for less in range(1, 6)] + [99.9, 99.99]
REPEATED = [int(digit * digits) for digit in "78" for digits in _LENGTHS] + [88.8, 888.8]
SHORT = [-1, -4, -7, -8, -9]
RARER_SHORT = [-2, -3, -5, -6]  # among whole numbers that run down to 0, these show that the scale goes on below it


def as_stored(codes: Iterable[float]) -> list[float]:
    """The codes, and what each becomes in a column that was once float32, as SAS's and Stata's often were."""
    return [float(stored) for code in codes for stored in (code, np.float32(code))]


LONG = as_stored([*NINES, *NEAR_NINES, *REPEATED])
CODES = [*SHORT, *LONG, *(-code for code in LONG)]
ANY_CODE = [*CODES, *RARER_SHORT, 9]

CODE_APART = 2  # times as far from zero as every other value
REPEATED_CODE_APART = 1.5  # the same, for a code that several cells hold
NEGATIVE_CODE_APART = 3  # for -9 or lower: times as far below zero as every other value
SEVERAL = 3  # cells
SHORT_SCALE = 3  # on a scale of whole numbers that ends here or lower, -1 is a step and 9 is a code

SLIP_APART = 4  # times its nearest value. A slipped decimal point gives ten, less the spread between subjects.
COARSE_SLIP_APART = 10  # the same, in a score with few distinct values, where a step from 0.5 to 3 is ordinary
SLIP_BEYOND_TAIL = 1.5  # and, on a log scale, this many times as far from it as that value is from the median
FEWEST_FOR_SLIPS = 10  # values; and distinct values, for a score not to be coarse
MOST_ZEROS = 0.1  # a structure that a larger share of scans lack is just small


def gap_codes(values: np.ndarray, is_time: bool = False) -> np.ndarray:
    """Which values are a usual code for a gap, and stand apart from the rest. An age of 88 among others does not."""
    coded = np.isin(values, CODES)

    # Whether a single digit can be a code depends on the scale that the other values are on.
    scale = values[~coded & (values >= 0) & (values != 9)]
    is_whole = len(scale) > 0 and (scale % 1 == 0).all()
    is_short = is_whole and scale.max() <= SHORT_SCALE and not is_time
    if is_short:
        coded |= values == 9
    if not (is_whole and scale.min() <= 1):
        coded |= np.isin(values, RARER_SHORT)

    rest = values[~coded & ~np.isnan(values)]
    if not len(rest):
        return np.zeros(len(values), bool)
    apart = (values <= -9) & (values < NEGATIVE_CODE_APART * rest.min())
    if len(rest) < SEVERAL:  # too few to say more of where the column lies
        return coded & apart
    largest = np.abs(rest).max()
    apart |= np.abs(values) > CODE_APART * largest
    high = coded & (values > REPEATED_CODE_APART * largest)
    if high.sum() >= SEVERAL:
        apart |= high
    if rest.min() >= 0:
        apart |= values < (-1 if is_short else 0)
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
    coarse = not is_volume and len(np.unique(present)) < FEWEST_FOR_SLIPS
    odd = sizes > present[middle + _last_before_break(logs[middle:], COARSE_SLIP_APART if coarse else SLIP_APART)]
    if is_volume:
        smallest = present[middle - _last_before_break(-logs[middle::-1], SLIP_APART)]
        odd |= (sizes > 0) & (sizes < smallest)
        none = values <= 0
        if none.sum() <= MOST_ZEROS * len(present) and SLIP_APART * smallest > present[middle]:
            odd |= none
    return odd


def _last_before_break(logs: np.ndarray, apart: float) -> int:
    """In rising logarithms that start at the median, the position of the last that belongs with the median."""
    steps, tails = np.diff(logs), logs[:-1] - logs[0]
    breaks = np.flatnonzero(steps > np.maximum(np.log(apart), SLIP_BEYOND_TAIL * tails))
    return int(breaks[0]) if len(breaks) else len(logs) - 1
