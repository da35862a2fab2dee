"""Where a run's output goes: aggregates to the report folder, per-subject results and caches to the private one."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from galenb.files import write_text
from galenb.home import locate, output_folder
from galenb.io import is_study

OWNER_ONLY, OTHERS = 0o700, 0o077  # permissions: on a cluster, other users must not read participants' rows
MADE_UP = "made-up"  # the folder of the study that notebook 12 shows when it is given none


def slug(name: str) -> str:
    """A name fit for a file."""
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:60]


@dataclass(frozen=True)
class Folders:
    report: Path
    private: Path
    subjects: Path  # within `private`: the forecasts, models and pictures of this one cohort

    @classmethod
    def of(cls, cohort: str) -> "Folders":
        """`results` and `private` under GALENB_OUT or the working folder. Each study file has its own in both."""
        root = output_folder()
        own = Path()
        if is_study(cohort):
            file = locate(cohort)
            own = Path("studies", f"{slug(file.stem)}-{hashlib.sha256(bytes(file)).hexdigest()[:8]}")
        (root / "private").mkdir(OWNER_ONLY, parents=True, exist_ok=True)
        if (root / "private").stat().st_mode & OTHERS:
            (root / "private").chmod(OWNER_ONLY)
        if not (root / "private" / ".gitignore").exists():
            write_text(root / "private" / ".gitignore", "*\n")
        private = root / "private" / own
        return cls(root / "results" / own, private, private if is_study(cohort) else private / (cohort or MADE_UP))

    @property
    def runs(self) -> Path:
        """The executed notebooks that the report is built from."""
        return self.private / "runs"

    @property
    def book(self) -> Path:
        """Where Sphinx works. Its messages hold local paths, so this is private too."""
        return self.private / "book"

    @property
    def failed(self) -> Path:
        """Notebooks that ended in an error, with their tracebacks."""
        return self.runs / "failed"

    def written_since(self, moment: float) -> list[Path]:
        """The private results, such as forecasts and models, that were written from this time on."""
        results = [*self.private.rglob("*.csv"), *self.private.rglob("*.npz")]
        return sorted(file for file in results if file.stat().st_mtime >= moment)
