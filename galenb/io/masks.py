"""Hippocampal masks in NIfTI or MGZ files: which visits have them, and each follow-up's likeness to the baseline."""

import gzip
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from galenb.intake.cells import template
from galenb.intake.columns import KEY, SUBJECT, TIME
from galenb.intake.log import Log
from galenb.io.sheet import VISIT, Sheet
from galenb.io.study import Table
from galenb.shapes import SHAPES, shape_features

FILES = [" (left mask)", " (right mask)"]
SUFFIXES = (".nii", ".nii.gz", ".mgz", ".mgh")
MAX_VOXELS = 512**3
ROUNDING = 0.25  # by which a label may miss a whole number, as it does in a file that stores scaled values


class Masks(Sheet):
    """A listing of mask files, which joins the visits as any table does."""

    def prepare(self) -> dict[str, Any]:
        self.time_name = "time"  # masks add no visit, so a wrong unit shows as masks that join none
        return {"subject": SUBJECT, "time": self.find(TIME), "visit": self.find(VISIT)}


def list_masks(folder: Path, spec: Table) -> pd.DataFrame:
    """The files that fit a path such as "masks/{subject}_{time}_{side}.nii.gz", with a row for each visit."""
    start, brace, rest = Path(spec.path).expanduser().as_posix().partition("{")
    root, _, lead = start.rpartition("/")
    form, folder = lead + brace + rest, folder / root
    pattern = template(form, subject="[^/]+", time="[^/]+?", visit="[^/]+?", side="left|right|lh|rh|l|r")
    when = {"time": TIME, "visit": VISIT}
    if not when.keys() & pattern.groupindex or ("side" in pattern.groupindex) == bool(spec.labels):
        raise ValueError("A path to masks needs {time} or {visit}, and either {side} or labels = [left, right].")
    rows: dict[tuple, dict[str, str]] = {}
    for path in sorted(folder.glob(re.sub(r"(\{\w+\}|\*)+", "*", form))):
        if match := pattern.match(path.relative_to(folder).as_posix()):
            head = {column: match[f] for f, column in ({"subject": SUBJECT} | when).items() if f in pattern.groupindex}
            row = rows.setdefault(tuple(head.values()), head)
            for side in FILES if spec.labels else [FILES[match["side"][0] in "rR"]]:
                if row.setdefault(side, str(path)) != str(path):
                    raise ValueError(f"{path.name} and {Path(row[side]).name} are masks of the same visit.")
    if not rows:
        raise ValueError("No file fits this path.")
    listing = pd.DataFrame(rows.values(), range(1, len(rows) + 1))
    return listing.reindex(columns=list(dict.fromkeys([*listing, *FILES])))


def compare_masks(visits: pd.DataFrame, labels: tuple[int, int] | None, log: Log) -> pd.DataFrame:
    """The shape features of each follow-up that has both masks, where the subject's baseline has them too."""
    shapes = pd.DataFrame(np.nan, visits.index, list(SHAPES))
    ordered = visits[[KEY, TIME, *FILES]].sort_values([KEY, TIME])
    baselines = set(ordered.drop_duplicates(KEY).index)
    whole = ordered.dropna()
    log.count("visits' masks left out: one side only", ordered[FILES].notna().any(axis=1).sum() - len(whole))
    unpaired = 0
    for _, files in whole.groupby(KEY)[FILES]:
        if files.index[0] not in baselines or len(files) < 2:
            unpaired += len(files)
            continue
        with log.catching():
            before, grids = _pair(files.iloc[0].tolist(), labels)
            for row, *paths in files[1:].itertuples():
                after, others = _pair(paths, labels)
                if [m.shape for m in before] != [m.shape for m in after] or not np.allclose(grids, others, atol=1e-3):
                    raise ValueError(f"{Path(paths[0]).name} is on another grid than its baseline. Co-register them.")
                shapes.loc[row] = shape_features(before, after)
    log.count("visits' masks left out: no baseline or no follow-up to compare with", unpaired)
    log.count("follow-up masks compared with the baseline's", shapes.notna().all(axis=1).sum())
    return shapes


def _pair(paths: list[str], labels: tuple[int, int] | None) -> tuple[Any, list[np.ndarray]]:
    images = {path: _image(Path(path)) for path in set(paths)}
    masks = []
    for side, path in enumerate(paths):
        voxels = images[path][0]
        if not labels and len(np.unique(voxels[voxels >= 1])) > 1:
            raise ValueError(f"{Path(path).name} holds several labels. Set labels = [left, right], or make it binary.")
        masks.append(_whole(voxels, path) == labels[side] if labels else voxels >= 0.5)
        if not masks[-1].any():
            raise ValueError(f"{Path(path).name} has an empty hippocampal mask.")
    return tuple(masks), [images[path][1] for path in paths]


def _whole(voxels: np.ndarray, path: str) -> np.ndarray:
    """An image of labels as whole numbers."""
    if voxels.dtype.kind != "f":
        return voxels
    whole = np.rint(voxels)
    if (np.abs(voxels - whole) > ROUNDING).any():
        raise ValueError(
            f"{Path(path).name} has values between whole numbers, so its labels were interpolated. Resample it by "
            "nearest neighbour."
        )
    return whole


def _image(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.freesurfer.mghformat import MGHError
    from nibabel.spatialimages import HeaderDataError

    try:
        image: Any = nibabel.load(path)
        if len(image.shape) < 3 or np.prod(image.shape[3:]) > 1 or np.prod(image.shape) > MAX_VOXELS:
            raise ValueError(
                f"{path.name} has shape {image.shape}. A mask is one volume of {MAX_VOXELS:,} voxels at most."
            )
        return np.asanyarray(image.dataobj).reshape(image.shape[:3]), image.affine
    except (ImageFileError, HeaderDataError, MGHError, EOFError, gzip.BadGzipFile, zlib.error, TypeError):
        raise ValueError(f"{path.name} is not a NIfTI or MGZ file that can be read.") from None
