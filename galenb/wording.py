"""Putting names into a sentence."""

from collections.abc import Sequence


def listed(names: Sequence[object]) -> str:
    """Join one name or more as a sentence does.

    >>> listed(["A"]), listed(["A", "B", "C"])
    ('A', 'A, B and C')
    """
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last
