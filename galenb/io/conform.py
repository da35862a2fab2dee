"""Whether another study has what models were fitted on, and in the same units."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from galenb.cohort import Cohort
from galenb.errors import nearest
from galenb.io.cells import label_key, name_key

FACTOR = 5  # a column this many times larger or smaller, and far outside its old spread, is in other units
FEWEST = 5  # subjects behind any figure or category that is kept


def describe(cohort: Cohort) -> dict[str, Any]:
    """A cohort's columns and their orders of magnitude, to save beside its models."""
    categories = cohort.covariates.select_dtypes(exclude=["number", "bool"])
    return {
        "modalities": dict(cohort.modalities),
        "scores": list(cohort.scores),
        "covariates": list(cohort.covariates),
        "categories": {name: _common(labels, cohort) for name, labels in categories.items()},
        "volumes": cohort.about.volumes,
        "sizes": {name: (mean, spread) for name, mean, spread, n in _sizes(cohort).itertuples() if n >= FEWEST},
    }


def conform(cohort: Cohort, training: dict[str, Any]) -> Cohort:
    """The cohort with the columns that `describe` found in training. Raises if any is absent or in other units."""
    features = [name for names in training["modalities"].values() for name in names]
    problems, tables = [], {}
    for part, names in (("features", features), ("scores", training["scores"]), ("covariates", training["covariates"])):
        table = getattr(cohort, part)
        spelling = {name_key(name): name for name in table}
        found = {name: name if name in table else spelling.get(name_key(name)) for name in names}
        if absent := [name for name in names if found[name] is None]:
            hint = nearest(absent[0], set(table).difference(found.values()))
            problems.append(f"It lacks {len(absent)} of the {part}: {absent[:20]}.{hint}")
        tables[part] = table.reindex(columns=[found[name] or name for name in names]).set_axis(names, axis=1)
    for name, usual in training["categories"].items():
        labels, known = tables["covariates"][name], {label_key(label): label for label in usual}
        if known and labels.notna().any() and not labels.map(label_key).isin(list(known)).any():
            problems.append(f"{name!r} has none of the categories {usual[:10]} that it had in training.")
        respelt = {label: known.get(label_key(label), label) for label in labels.dropna().unique()}
        tables["covariates"][name] = labels.map(respelt).astype(object)
    about = replace(cohort.about, volumes=training["volumes"])
    cohort = replace(cohort, **tables, modalities=training["modalities"], about=about)

    sizes = _sizes(cohort).to_dict("index")
    if "the ICV" in training["sizes"] and training["volumes"] and np.isnan(cohort.icv).all():
        problems.append("It has no `icv`, which the volumes were adjusted for.")
    for name, (mean, spread) in training["sizes"].items():
        if name in sizes and sizes[name]["n"]:
            shift = sizes[name]["mean"] - mean
            if abs(shift) > max(np.log10(FACTOR), spread * (1 + 4 / np.sqrt(sizes[name]["n"]))):
                problems.append(
                    f"{name!r} is about {10**shift:.2g} times its size in training: other units? See `scale`."
                )
    if problems:
        more = [f"And {len(problems) - 20} more."] * (len(problems) > 20)
        raise ValueError("\n- ".join(["The saved models do not fit this study:", *problems[:20], *more]))
    return cohort


def _common(labels: pd.Series, cohort: Cohort) -> list[str]:
    subjects = pd.Series(cohort.owner).groupby(labels.dropna().astype(str)).nunique()
    return subjects.index[subjects >= FEWEST].tolist()


def _sizes(cohort: Cohort) -> pd.DataFrame:
    """The mean and deviation over subjects of log10 |value|. Zeros say nothing of a unit, and are left out."""
    table = pd.concat([cohort.features, cohort.scores, cohort.covariates.select_dtypes("number")], axis=1)
    table = table.loc[:, ~table.columns.duplicated()].astype(float).assign(**{"the ICV": cohort.icv}).abs()
    logs = np.log10(table.where(table > 0)).groupby(cohort.owner).first()
    return pd.DataFrame({"mean": logs.mean(), "spread": logs.std(), "n": logs.count()})
