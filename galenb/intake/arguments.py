"""The arguments of `Cohort.from_frame`, each checked by name and put in one form."""

from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import pandas as pd

from galenb.intake.times import DATE_ORDERS, PER_YEAR


def check(table: object, time_unit: object, date_order: object, stages: Any, min_follow_ups: Any) -> None:
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"`table` must be a DataFrame, not a {type(table).__name__}.")
    for argument, value, choices in (("time_unit", time_unit, PER_YEAR), ("date_order", date_order, DATE_ORDERS)):
        if value is not None and value not in list(choices):
            raise ValueError(f"`{argument}` must be one of {list(choices)}, not {value!r}.")
    if isinstance(stages, str | Set) or not isinstance(stages, Iterable):
        raise ValueError(f"`stages` must list the diagnoses from healthy to worst, not {stages!r}.")
    if not isinstance(min_follow_ups, Integral) or int(min_follow_ups) < 0:
        raise ValueError(f"`min_follow_ups` must be a whole number, 0 or more, not {min_follow_ups!r}.")


def plain(name: Any) -> Any:
    """A name of NumPy's own type of text, as readers of R's files give, as Python's. scikit-learn refuses a mixture."""
    return str(name) if isinstance(name, str) else name


def names(argument: str, given: Any) -> tuple[str, ...]:
    """One name, or several, as a tuple."""
    if given is None:
        return ()
    if isinstance(given, str):
        return (plain(given),)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise ValueError(f"`{argument}` must be a list of names, not {given!r}.")
    listed = tuple(map(plain, given))
    if nested := [name for name in listed if isinstance(name, Iterable) and not isinstance(name, str)]:
        raise ValueError(f"`{argument}` must be a list of names, and {nested[0]!r} is no name.")
    return listed


def mapping(argument: str, given: Any) -> dict[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"`{argument}` must be a dict, not a {type(given).__name__}.")
    return dict(given or {})


def groups(argument: str, given: Any) -> dict[str, tuple[str, ...]]:
    """Names, each with its list of columns."""
    if given is not None and not isinstance(given, Mapping):
        example = '{"Hippocampus": ["left", "right"]}'
        raise ValueError(
            f"`{argument}` must give each name its columns, as in {example}, not a {type(given).__name__}."
        )
    return {name: names(argument, columns) for name, columns in (given or {}).items()}


def codes_by_column(missing: Any) -> dict[str, tuple[Any, ...]]:
    """`missing` as a dict. A plain list holds for every column."""
    by_column = missing if isinstance(missing, Mapping) else {"*": missing}
    listed = {name: tuple(codes) if pd.api.types.is_list_like(codes) else (codes,) for name, codes in by_column.items()}
    return {name: codes for name, codes in listed.items() if codes}
