"""From who ever fell ill, and when, to the diagnosis at each visit."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from galenb.intake.columns import DIAGNOSIS, TIME, Reader
from galenb.intake.events import Clock, event_years, filled_cells
from galenb.intake.stages import as_stage

SAME_VISIT = 0.01  # years, or four days: two columns may round the time of one visit differently


def stages_at_visits(
    rows: pd.DataFrame, onsets: pd.Series, stages: Sequence[Any], reader: Reader, clock: Clock
) -> pd.Series:
    """Each row's stage at its TIME, where DIAGNOSIS says whether the subject ever fell ill, and `onsets` says when.

    Tables for survival analysis have this pair of columns. For someone who fell ill, the time is that of the onset.
    For anyone else it is blank, or the last time at which they were known to be well.
    """
    if len(stages) != 2 or DIAGNOSIS not in rows:
        example = "stages = { well = 0, ill = 1 }" if reader.log.in_study_file else 'stages={"well": 0, "ill": 1}'
        raise ValueError(f"`onset` needs a `diagnosis` that says who ever fell ill, and two `stages`: {example}.")
    well, ill = map(as_stage, stages)

    cells = filled_cells(reader, onsets)
    if cells.empty:
        raise ValueError(f"`onset` names {onsets.name!r}, which is empty.")
    onset, dated = event_years(reader, cells, clock)
    if dated and not clock.dated:
        raise ValueError(f"{reader.quote(cells[:1])}: a date, but `time` holds none. Give both in the same terms.")
    since_onset = rows[TIME] - onset.reindex(rows.index)

    final = rows[DIAGNOSIS]
    fell_ill = final == ill
    no_onset = fell_ill & since_onset.isna()
    no_longer_known = (final == well) & (since_onset > SAME_VISIT)
    reader.log.count("diagnoses read as missing: ill, but with no `onset`", no_onset.sum())
    reader.log.count("diagnoses read as missing: after the last time known to be well", no_longer_known.sum())
    at_visits = final.mask(fell_ill & (since_onset < -SAME_VISIT), well)
    return at_visits.mask(no_onset | no_longer_known, None)
