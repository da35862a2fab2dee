"""Diagnoses: when two labels are one stage, and the stages' order from healthy to worst."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from galenb import clinical
from galenb.errors import nearest
from galenb.intake import odd
from galenb.intake.cells import each, label_key, number, one_spelling, text
from galenb.intake.columns import Reader

Stages = Sequence[Any] | Mapping[Any, Any]  # in order; a mapping gives each stage's labels in the table

SYNONYMS = {name: names[0] for names in clinical.STAGES for name in names}
NAMED_ORDER = [names[0] for names in clinical.STAGES]
RATING = r"(?:cdr[ _=-]*)?(-?\d*\.?\d+) ?\+?"  # 0.5, CDR 0.5, CDR 1+
STAGE_CODES = (8, 9, *odd.CODES)  # stages are small numbers, so a single digit can mark a gap
LONGEST_STEP = 2  # from one stage's number to the next


class Numbered(str):
    """A stage that is a number, such as a CDR of 0.5.

    It is text, because scikit-learn's classifiers refuse 0.5 as a class. It also equals its number, so that
    `cohort.diagnosis == 0.5` selects what it appears to.
    """

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return float(self) == other if isinstance(other, Real) else str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def as_stage(label: object) -> str:
    value = number(label, ".")
    return str(label) if value is None else Numbered(text(value))


def stage_key(label: object) -> str:
    """What a diagnosis has in common with its other spellings: CN and nc, or 1, 1.0 and "1"."""
    key = label_key(as_stage(label))
    return SYNONYMS.get(key, key)


def places(labels: Iterable[Any], stages: Sequence[Any]) -> np.ndarray:
    """Each label's position among `stages`, however it is spelt, or NaN. A stage's own spelling comes first."""
    place = {stage_key(stage): k for k, stage in enumerate(stages)} | {
        label_key(stage): k for k, stage in enumerate(stages)
    }
    cells = pd.Series(list(labels), dtype=object)
    return each(cells, lambda label: place.get(label_key(label), place.get(stage_key(label)))).to_numpy(float)


def usual_order(labels: Sequence[Any]) -> tuple[Any, ...]:
    """Distinct labels from healthy to worst, if they are numbers, CDR ratings or the usual names. If not, nothing."""
    keys = [stage_key(label) for label in labels]
    ratings = [re.fullmatch(RATING, key) for key in keys]
    if all(ratings):
        ranks = [float(rating[1]) for rating in ratings if rating]
    elif all(key in NAMED_ORDER for key in keys):
        ranks = [NAMED_ORDER.index(key) for key in keys]
    else:
        return ()
    return tuple(labels[k] for k in np.argsort(ranks, kind="stable"))


def read_diagnoses(
    labels: pd.Series, stages: Stages, reader: Reader, translate: Callable[[Any], Any] = lambda label: label
) -> pd.Series:
    """One table's labels as the declared `stages`, if there are any. `translate` is a format's own vocabulary."""
    if not len(stages):
        _question_codes(labels, reader)
        return each(labels, translate)
    groups = stages if isinstance(stages, Mapping) else dict.fromkeys(stages, ())
    meanings = [(label, stage) for stage, others in groups.items() for label in [stage, *np.ravel(others).tolist()]]
    spellings = [label for label, _ in meanings]
    as_written = places(labels, spellings)
    translated = places(each(labels, translate), [translate(label) for label in spellings])
    found = pd.Series(np.where(np.isnan(as_written), translated, as_written), labels.index, name=labels.name)
    if len(stray := labels[found.isna() & labels.notna()].drop_duplicates()):
        hint = nearest(stray.iloc[0], spellings)
        reader.log.problem(f"{reader.quote(stray)}: not among the `stages`.{hint} {reader.if_gap(stray)}")
    return each(found, lambda k: as_stage(meanings[int(k)][1]))


def _question_codes(labels: pd.Series, reader: Reader) -> None:
    """Left alone, a diagnosis of -9 would be the healthiest stage, and one of 99 the worst."""
    values = each(labels, lambda label: number(label, ".")).astype(float)
    rest = values[(values >= 0) & ~values.isin(STAGE_CODES)]
    apart = values.isin(STAGE_CODES) & (values > rest.to_numpy().max(initial=0) + LONGEST_STEP)
    signs = set(values.dropna()) == {-1, 1}
    coded = values[apart | ((values < 0) & (not signs))]
    if len(coded) and not reader.trusts(labels.name):
        advice = f"{reader.if_gap(coded)} If it is a stage, list them all from healthy to worst in `stages`."
        reader.log.problem(f"{reader.quote(coded)}, unlike a diagnosis. {advice}")


def settle_diagnoses(labels: pd.Series, stages: Stages) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Every visit's stage in one spelling, with None for a gap; and the stages in order, where that is known."""
    if len(stages):
        return each(labels, as_stage).to_numpy(), tuple(map(as_stage, stages))
    labels = each(one_spelling(labels, stage_key), as_stage)
    return labels.to_numpy(), usual_order(labels.dropna().unique().tolist())
