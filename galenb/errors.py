"""The errors that galenb adds to ValueError, its warning, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class NotApplicable(ValueError):
    """The cohort lacks what an experiment needs. A notebook shows the reason and carries on.

    It means only that something is not there, such as a score, follow-ups or enough subjects. Input that is wrong
    raises a plain ValueError.

    Examples
    --------
    >>> import galenb
    >>> try:
    ...     galenb.Forecaster(score="FAQ").fit(galenb.load("oasis2"))
    ... except galenb.NotApplicable as reason:
    ...     print(reason)
    The cohort has no score 'FAQ'; it has ['MMSE'].
    """


class NotAMatrix(ValueError):
    """A Cohort was given to something that needs one row of numbers for each subject, such as a regressor.

    Examples
    --------
    >>> import numpy as np
    >>> import galenb
    >>> np.asarray(galenb.load("oasis2"))
    Traceback (most recent call last):
    galenb.errors.NotAMatrix: A Cohort is not a matrix. Put Baseline, GALE or Trajectory first in the pipeline.
    """


class NotACohort(ValueError):
    """A matrix, or something else, was given where a Cohort is needed."""


class ShiftWarning(UserWarning):
    """A cohort's markers lie further from those of its models' training cohort than chance explains.

    Examples
    --------
    >>> import warnings
    >>> from dataclasses import replace
    >>> import galenb
    >>> from galenb.io.conform import conform, describe
    >>> cohort = galenb.load("oasis2")
    >>> lower = replace(cohort, features=cohort.features - cohort.features.std())
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     conformed = conform(lower, describe(cohort))
    >>> caught[0].category.__name__
    'ShiftWarning'
    """


def nearest(name: object, known: Iterable[object]) -> str:
    """A hint to end a message with: the known name that is most like `name`, or nothing."""
    by_case = {str(k).casefold(): k for k in known}
    match = get_close_matches(str(name).casefold(), by_case, n=1)
    return f" Did you mean {by_case[match[0]]!r}?" if match else ""
