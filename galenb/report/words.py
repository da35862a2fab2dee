"""A measured gain as a sentence, so that a notebook's conclusion follows its numbers on any cohort."""

from collections.abc import Iterable

from galenb.experiments.intervals import Interval, digits_for, verdict


def with_limits(interval: Iterable[float]) -> str:
    """A value, and its limits in brackets.

    >>> with_limits(Interval(0.7, 0.6, 0.8))
    '0.70 (0.60 to 0.80)'
    """
    return "{:.2f} ({:.2f} to {:.2f})".format(*interval)


def in_words(method: str, rival: str, gain: Interval, unit: str = " points", digits: int = 1) -> str:
    """Say whether `method` is ahead of `rival`, behind it, or not to be told from it. It has no full stop.

    >>> in_words("A", "B", Interval(2.0, 0.5, 3.5))
    'A beats B by 2.0 points (0.5 to 3.5)'
    >>> in_words("A", "B", Interval(-2.0, -3.5, -0.5), "%")
    'A trails B by 2.0% (0.5 to 3.5)'
    >>> in_words("A", "B", Interval(0.5, -1.0, 2.0))
    'A cannot be told from B (its gain lies between -1.0 and +2.0 points)'
    """
    value, low, high = gain
    digits = digits_for(gain, digits)
    if verdict(low, high) == "held":
        return f"{method} beats {rival} by {value:.{digits}f}{unit} ({low:.{digits}f} to {high:.{digits}f})"
    if verdict(-high, -low) == "held":
        return f"{method} trails {rival} by {-value:.{digits}f}{unit} ({-high:.{digits}f} to {-low:.{digits}f})"
    return (
        f"{method} cannot be told from {rival} (its gain lies between {low:+.{digits}f} and {high:+.{digits}f}{unit})"
    )
