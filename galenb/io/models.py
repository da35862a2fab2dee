"""Saved models. Format 1 is a NumPy .npz archive: a JSON document, and the arrays of numbers that it points to."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import galenb
from galenb.files import replacing

FORMAT = 1
MAX_BYTES = 2 * 10**9
ESTIMATORS = ("DIML", "Forecaster", "GALE", "ICVAdjuster", "LMNN", "RCA", "Stager", "Trajectory")
PER_SUBJECT = ("pairs_",)  # which training rows were neighbours


def save_model(model: Any, path: str | Path) -> None:
    """Save a fitted galenb estimator, or a dict or list of them and of plain values."""
    arrays: dict[str, Any] = {}
    document = json.dumps({"galenb model": FORMAT, "model": _encode(model, arrays)})
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, document=np.frombuffer(document.encode(), np.uint8), **arrays)


def load_model(path: str | Path) -> Any:
    """What `save_model` saved. Loading runs no code from the file, and builds only galenb's own estimators."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            document = json.loads(arrays["document"].tobytes())
            if document["galenb model"] != FORMAT:
                raise ValueError(f"it has format {document['galenb model']}, and this galenb reads format {FORMAT}")
            return _decode(document["model"], arrays)
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, AttributeError, MemoryError) as error:
        raise ValueError(f"{Path(path).name} is not a galenb model that can be loaded: {error}.") from None


def _is_fitted(name: str) -> bool:
    return name == "_sklearn_output_config" or (name.endswith("_") and name[0] != "_" and name not in PER_SUBJECT)


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """A plain value as itself, and any other as [kind, content]."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return ["objects", _encode(value.tolist(), arrays)]
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return ["array", name]
    if isinstance(value, pd.DataFrame):
        return ["frame", _encode(value.to_dict("tight"), arrays)]
    if isinstance(value, dict):
        return ["dict", [_encode(item, arrays) for item in value.items()]]
    if type(value) in (list, tuple):
        return [type(value).__name__, [_encode(item, arrays) for item in value]]
    name = type(value).__name__
    if isinstance(value, BaseEstimator) and name in ESTIMATORS and type(value) is getattr(galenb, name):
        check_is_fitted(value)
        fitted = {key: part for key, part in vars(value).items() if _is_fitted(key)}
        return ["estimator", _encode([name, value.get_params(deep=False), fitted], arrays)]
    raise ValueError(f"Cannot save a {name}: only plain values and galenb's own {', '.join(ESTIMATORS)}.")


def _decode(value: Any, arrays: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "array":
        return arrays[content]
    if kind in ("list", "tuple", "dict"):
        return {"list": list, "tuple": tuple, "dict": dict}[kind](_decode(item, arrays) for item in content)
    content = _decode(content, arrays)
    if kind == "objects":
        return np.array(content, dtype=object)
    if kind == "frame":
        return pd.DataFrame.from_dict(content, "tight")
    name, parameters, fitted = content
    if kind != "estimator" or name not in ESTIMATORS:
        raise ValueError(f"it holds an unknown {kind}, {name!r}")
    model = getattr(galenb, name)(**parameters)
    vars(model).update({key: part for key, part in fitted.items() if _is_fitted(key)})
    return model
