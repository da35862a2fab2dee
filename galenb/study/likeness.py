"""Where a cohort lies on the maps of when GALE and DIML win. The same figures describe the simulated worlds."""

import numpy as np
import pandas as pd
from scipy.linalg import orth

from galenb.cohort import Cohort, require_markers
from galenb.experiments.classifiers import Strongest, standardise
from galenb.history import moments
from galenb.metric.selection import Selection
from galenb.privacy import FEWEST_SUBJECTS


def changes(cohort: Cohort) -> pd.Series:
    """What kind of change there is between visits, in percent. It is judged among subjects with two follow-ups.

    A subject's *jump* is their baseline less the mean of their follow-ups, in the features that change.

    - "size" is the jumps' variance, against the variance between subjects at baseline.
    - "foreseen" is the share of the jumps that lies along the subject's own changes between follow-ups, beyond what
      chance would put there. That is the part that GALE can remove. It is 0 for noise that has no direction.
    - "drift" is the share that is the same for everyone, as decline is and a nuisance is not.
    """
    require_markers(cohort, "A description of the changes between visits")
    values = cohort.only(cohort.changing).features.to_numpy(float)
    mean, scale = moments(values[cohort.first])
    d = values.shape[1]

    jumps, along, by_chance = [], 0.0, 0.0
    for visits in np.split((values - mean) / scale, cohort.first[1:]):
        if len(visits) > 2 and d:
            centre, _ = moments(visits[1:])
            directions = orth(np.nan_to_num(visits[1:] - centre).T)
            jump = np.nan_to_num(visits[0] - centre) * ~np.isnan(visits[1:]).all(axis=0)
            jumps.append(jump)
            along += np.sum((jump @ directions) ** 2)
            by_chance += directions.shape[1] / d * (jump @ jump)

    figures = {"with two follow-ups": len(jumps) / len(cohort), "static features": 1 - d / cohort.features.shape[1]}
    total = np.sum(np.square(jumps))
    if len(jumps) >= FEWEST_SUBJECTS and total > 0:
        figures["size"] = total / len(jumps) / d
        figures["foreseen"] = np.nan if np.isclose(total, by_chance) else (along - by_chance) / (total - by_chance)
        figures["drift"] = len(jumps) * np.sum(np.mean(jumps, axis=0) ** 2) / total
    return 100 * pd.Series(figures).reindex(["with two follow-ups", "static features", "size", "foreseen", "drift"])


def signal(data: Selection) -> pd.Series:
    """How the signal lies among the features that a metric would be given.

    "unevenness" is 0 if all of them correlate equally with the stage, and 100 if only one does.
    """
    strongest = Strongest().fit(standardise().fit_transform(data.X), data.y)
    explained = strongest.r_[strongest.order_[: strongest.n]] ** 2
    d = len(explained)
    like_this_many = explained.sum() ** 2 / np.sum(explained**2)  # equal features would give the same spread
    unevenness = 100 * (d - like_this_many) / (d - 1) if d > 1 else np.nan
    return pd.Series({"subjects": len(data.y), "features": d, "unevenness": unevenness})
