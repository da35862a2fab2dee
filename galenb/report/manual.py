"""The parts of the book that no run changes: the manual, and the reference that is made from the docstrings."""

import inspect
from pkgutil import resolve_name

from galenb.home import HOME

# The manual's pages in reading order. Any other page in docs/ follows them.
ORDER = (
    "glossary",
    "results",
    "equations",
    "departures",
    "running",
    "your-data",
    "adni",
    "checks",
    "saved-models",
    "interface",
    "cohorts",
    "gale",
    "diml",
    "forecasting",
    "panel",
    "progression",
    "importance",
    "speed",
    "architecture",
)
TOP_PAGES = {"README.md": "Limits, credit and licence", "CHANGELOG.md": "Changelog"}

# What a page may show or link to. Sphinx puts such a file into the book only if some page does.
ATTACHMENTS = ("docs/*.png", "LICENSE", "CITATION.cff", "data/**/*.toml", "data/published/*.csv")

# The names that the manual shows, besides those that `import galenb` gives.
FURTHER_NAMES = (
    "galenb.about.About",
    "galenb.datasets.catalogue",
    "galenb.errors.NotAMatrix",
    "galenb.errors.ShiftWarning",
    "galenb.experiments.forecast_controls.controls",
    "galenb.experiments.stage_benchmark.progression_benchmark",
    "galenb.experiments.stage_benchmark.staging_benchmark",
    "galenb.experiments.tuning.BestOf",
    "galenb.experiments.tuning.gale_grid",
    "galenb.gale.paper.Algorithm3",
    "galenb.gale.path.path",
    "galenb.gale.reweighting.reweight",
    "galenb.io.conform.conform",
    "galenb.io.conform.describe",
    "galenb.io.shift.site_shifts",
    "galenb.metric.features.diml_features",
    "galenb.metric.features.staging_features",
    "galenb.report.page.Page",
    "galenb.report.pictures.draw_forecast",
    "galenb.study.importance.by_marker",
    "galenb.study.importance.importance",
    "galenb.study.models.fit_predictors",
    "galenb.study.risks.default_horizon",
    "galenb.study.risks.judged",
    "galenb.study.risks.risks",
)


def sources() -> dict[str, bytes]:
    """Give the content of each source file, by its path. The paths are the checkout's, so that links still lead."""
    files = [file for pattern in ("docs/*.md", *TOP_PAGES, *ATTACHMENTS) for file in HOME.glob(pattern)]
    copied = {file.relative_to(HOME).as_posix(): file.read_bytes() for file in files}
    return copied | {"reference.rst": _reference().encode()}


def contents() -> list[str]:
    """List the pages, as lines of a Sphinx table of contents."""
    present = sorted(file.stem for file in HOME.glob("docs/*.md"))
    ordered = [name for name in ORDER if name in present] + [name for name in present if name not in ORDER]
    top_pages = [f"{title} <{file}>" for file, title in TOP_PAGES.items()]
    return [*(f"docs/{name}" for name in ordered), "reference", *top_pages]


def _reference() -> str:
    exported = [f"galenb.{name}" for name in sorted(resolve_name("galenb").__all__, key=str.lower)]
    parts = ["Reference\n========="]
    for heading, names in {"In galenb": exported, "In its modules": FURTHER_NAMES}.items():
        parts.append(f"{heading}\n{'-' * len(heading)}")
        for name in names:
            directive = "autoclass" if inspect.isclass(resolve_name(name)) else "autofunction"
            parts.append(f".. {directive}:: {name}")
    return "\n\n".join(parts) + "\n"
