"""Saved models. A file is a NumPy .npz archive: a JSON document, and the arrays of numbers that it points to.

`galenb.io.stored` lists what is in it.
"""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from galenb.files import replacing
from galenb.io.stored import FORMAT, LAYOUTS, MIGRATIONS, OPTIONAL, Layout, Record
from galenb.privacy import FEWEST_SUBJECTS

MAX_BYTES = 2 * 10**9
CONTAINERS: dict[str, Callable] = {"list": list, "tuple": tuple, "dict": dict}
OUTPUTS = ("default", "pandas", "polars")  # what scikit-learn's `set_output` can choose


def save_model(model: Any, path: str | Path) -> None:
    """Save fitted galenb estimators in a file that holds no code and no participant's row.

    Parameters
    ----------
    model : estimator, dict, list or tuple
        A fitted galenb estimator, or a collection of them and of plain values: numbers, text, arrays and DataFrames.
    path : str or Path
        The file to write, usually named `*.npz`. If saving fails, a file that was there is left as it was.

    Raises
    ------
    ValueError
        If an estimator is not galenb's own, is not fitted, has a function for a parameter, or learned from fewer than
        five subjects.

    See Also
    --------
    load_model : Reads the file.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import galenb
    >>> trajectory = galenb.Trajectory().fit(galenb.load("oasis2"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     galenb.save_model({"vectors": trajectory, "site": "A"}, Path(folder, "models.npz"))
    ...     galenb.load_model(Path(folder, "models.npz"))
    {'vectors': Trajectory(), 'site': 'A'}
    """
    arrays: dict[str, Any] = {}
    document = json.dumps({"galenb model": FORMAT, "model": _encode(model, arrays)})
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, document=np.frombuffer(document.encode(), np.uint8), **arrays)


def load_model(path: str | Path) -> Any:
    """Load what `save_model` saved. It runs no code from the file, and builds only galenb's own estimators.

    Parameters
    ----------
    path : str or Path
        A file from this release of galenb, or from any earlier one.

    Returns
    -------
    model : estimator, dict, list or tuple
        What was saved, with each estimator fitted.

    Raises
    ------
    ValueError
        If the file is not a galenb model, is damaged, or comes from a later release with another format.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import galenb
    >>> cohort = galenb.load("oasis2")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     galenb.save_model(galenb.Trajectory().fit(cohort[:120]), Path(folder, "model.npz"))
    ...     trajectory = galenb.load_model(Path(folder, "model.npz"))
    >>> trajectory.transform(cohort[120:]).shape
    (30, 8)
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            document = json.loads(arrays["document"].tobytes())
            version = document["galenb model"]
            if version not in range(1, FORMAT + 1):
                raise ValueError(f"it has format {version}, and this galenb reads formats 1 to {FORMAT}")
            content = _decode(document["model"], arrays)
        for earlier in range(version, FORMAT):
            content = _each_within(content, MIGRATIONS[earlier])
        return _each_within(content, _estimator)
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, AttributeError, MemoryError) as error:
        raise ValueError(f"{Path(path).name} is not a galenb model that can be loaded: {error}.") from None


# Between an estimator and its record.


def _record(model: BaseEstimator) -> Record:
    kind = type(model).__name__
    layout = LAYOUTS[kind]
    check_is_fitted(model)
    parameters = {name: model.get_params(deep=False)[name] for name in layout.parameters}
    for name, value in parameters.items():
        if callable(value):
            raise ValueError(f"Cannot save a {kind} whose `{name}` is a function: a saved model holds no code.")
    values = {name: getattr(model, attribute, None) for name, attribute in layout.values.items()}
    n_subjects = values.get("subjects")  # None for a model that came from a file of format 1
    if n_subjects is not None and n_subjects < FEWEST_SUBJECTS:
        raise ValueError(
            f"Cannot save a {kind} that learned from {n_subjects} subject(s): with fewer than "
            f"{FEWEST_SUBJECTS}, its means would give their values away."
        )
    return Record(kind, parameters, _as_listed(values, layout), _chosen_output(model))


def _chosen_output(model: BaseEstimator) -> str | None:
    """What `set_output` chose for this estimator, or None if nothing was chosen.

    scikit-learn has no call that tells. But a clone keeps the choice, and making the same choice again changes nothing.
    """
    if not hasattr(model, "set_output"):
        return None
    unchanged = []
    for output in OUTPUTS:
        twin = clone(model)
        before = joblib.hash(twin)
        twin.set_output(transform=output)
        if joblib.hash(twin) == before:
            unchanged.append(output)
    # An estimator that ignores the choice, as ICVAdjuster does, is unchanged by all of them.
    return unchanged[0] if len(unchanged) == 1 else None


def _estimator(record: Any) -> Any:
    if not isinstance(record, Record):
        return record
    layout = LAYOUTS[record.kind]
    model = layout.estimator(**{name: record.parameters[name] for name in layout.parameters})
    for name, value in _as_listed(record.values, layout).items():
        if value is not None or name not in OPTIONAL:
            setattr(model, layout.values[name], value)
    return model.set_output(transform=record.output) if record.output else model


def _as_listed(values: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """The values that the layout lists, and no others."""
    listed = _only(values, layout.values)
    for name, keys in layout.parts.items():
        listed[name] = [_only(part, keys) for part in listed[name]]
    return listed


def _only(values: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The values with these names. One that is absent raises a KeyError, unless it is optional."""
    return {name: values[name] for name in names if name in values or name not in OPTIONAL}


def _each_within(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to everything in nested lists, dicts and records, from the inside out."""
    if isinstance(value, Record):
        value = replace(value, values=_each_within(value.values, change))
    elif isinstance(value, dict):
        value = {key: _each_within(part, change) for key, part in value.items()}
    elif isinstance(value, list | tuple):
        value = type(value)(_each_within(part, change) for part in value)
    return change(value)


# Between values and JSON.


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """A plain value as itself, and any other as [kind, content]."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return ["objects", _encode(value.tolist(), arrays)]
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return ["array", name]
    if isinstance(value, pd.DataFrame):
        return ["frame", _encode(value.to_dict("tight"), arrays)]
    if isinstance(value, dict):
        return ["dict", [_encode(item, arrays) for item in value.items()]]
    if type(value) in (list, tuple):
        return [type(value).__name__, [_encode(item, arrays) for item in value]]
    if any(type(value) is layout.estimator for layout in LAYOUTS.values()):
        record = _record(value)
        return ["estimator", _encode([record.kind, record.parameters, record.values, record.output], arrays)]
    raise ValueError(f"Cannot save a {type(value).__name__}: only plain values and galenb's own {', '.join(LAYOUTS)}.")


def _decode(value: Any, arrays: Any) -> Any:
    """The inverse of `_encode`, with a Record in place of each estimator."""
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "array":
        return arrays[content]
    if kind in CONTAINERS:
        return CONTAINERS[kind](_decode(item, arrays) for item in content)
    content = _decode(content, arrays)
    if kind == "objects":
        return np.array(content, dtype=object)
    if kind == "frame":
        return pd.DataFrame.from_dict(content, "tight")
    if kind != "estimator" or content[0] not in LAYOUTS:
        raise ValueError(f"it holds an unknown {kind}, {content[0]!r}")
    return Record(*content)
