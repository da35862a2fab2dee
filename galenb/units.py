"""Whether new data are in the units that a model was fitted in.

A change of unit multiplies a column, so it shifts log10 |value| by the same amount for everyone. A model keeps each
column's *size*, the mean and deviation of that logarithm over its training subjects, and compares new subjects with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from galenb.about import About
from galenb.intake.cells import fits_any
from galenb.privacy import FEWEST_SUBJECTS

TIME, ICV = "the time between visits", "the ICV"  # the names under which these two have a size
ROLES = {TIME: "time", ICV: "icv"}  # and those under which they are trusted
STANDARD_ERRORS = 4  # by which a few subjects' median may stray from their population's
MOST_NAMED = 20  # columns in one message


class Margin(NamedTuple):
    """How far a batch must lie from training to be refused. It must pass all three."""

    factor: float  # times larger or smaller
    deviations: float  # of the training subjects' logarithms
    subjects: int  # who have the column


# An estimator also meets small folds and odd subjects, so it refuses only the absurd.
ABSURD = Margin(factor=5, deviations=3, subjects=10)


def trusted(about: About) -> tuple[str, ...]:
    """The columns that need no check. A score inside its range is in its units, however sick the subjects are."""
    return (*about.trust, *(name for name, limits in about.ranges.items() if np.isfinite(limits).all()))


def _logarithms(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values' logarithms, and each column's count of them. Gaps and zeros say nothing of a unit, and give NaN."""
    size = np.abs(values)
    logs = np.log10(np.where(size > 0, size, np.nan))
    return logs, np.count_nonzero(size > 0, axis=0)


def sizes(per_subject: np.ndarray) -> np.ndarray:
    """(2, columns), from a row for each subject. A column that too few subjects have gets NaN."""
    logs, known = _logarithms(per_subject)
    enough = known >= FEWEST_SUBJECTS
    found = np.full((2, len(known)), np.nan)
    found[:, enough] = np.nanmean(logs[:, enough], axis=0), np.nanstd(logs[:, enough], axis=0)
    return found


def _medians(logs: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each column's median, or NaN if it is empty. Gaps sort last. NumPy's `nanmedian` is several times slower."""
    middle = np.array([(known - 1) // 2, known // 2])
    return np.take_along_axis(np.sort(logs, axis=0), middle, axis=0).mean(axis=0)


def mismatches(
    trained: np.ndarray, per_subject: np.ndarray, names: Sequence[str], trusted: Sequence[str], margin: Margin
) -> dict[str, str]:
    """The columns whose typical size here is beyond `margin` from the `trained` sizes, each with a sentence."""
    logs, known = _logarithms(per_subject)
    shift = _medians(logs, known) - trained[0]
    by_chance = trained[1] * (margin.deviations + STANDARD_ERRORS / np.sqrt(known.clip(1)))
    far = (np.abs(shift) > np.maximum(np.log10(margin.factor), by_chance)) & (known >= margin.subjects)
    found = {}
    for j in np.flatnonzero(far).tolist():
        name, ratio = names[j], f"{10 ** shift[j]:.2g}"
        if fits_any(trusted, ROLES.get(name, name)):
            continue
        if name == TIME:
            found[name] = f"The time between visits is about {ratio} times that in training. Check `time_unit`."
        else:
            found[name] = f"{name!r} is about {ratio} times its size in training. If its units differ, `scale` it."
    return found


def require_same(trained: np.ndarray, per_subject: np.ndarray, names: Sequence[str], trusted: Sequence[str]) -> None:
    """Stop an estimator that is given a whole batch in other units."""
    if len(per_subject) >= ABSURD.subjects and (found := mismatches(trained, per_subject, names, trusted, ABSURD)):
        refuse("The data do not seem to be in the units that the model was fitted in:", list(found.values()))


def refuse(heading: str, problems: list[str]) -> None:
    lines = problems[:MOST_NAMED]
    if len(problems) > MOST_NAMED:
        lines.append(f"And {len(problems) - MOST_NAMED} more.")
    way_through = "If a column really does differ that much, name it in `trust`."
    raise ValueError("\n- ".join([heading, *lines]) + f"\n{way_through}")
