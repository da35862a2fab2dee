"""The study file: its keys, and the log of problems and counts that reading a study keeps."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from galenb.errors import nearest

MAX_STUDY_BYTES = 10**7
Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Names = Annotated[list[str], Listed]
Values = Annotated[list[Any], Listed]
Model = TypeVar("Model", bound=BaseModel)


class Table(BaseModel):
    """One [[tables]] entry. docs/your-data.md explains each key."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    path: str = Field(min_length=1)
    preset: Literal["plain", "adni", "freesurfer", "cat12", "bids"] | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: Values | None = None
    wide: str | None = None
    rename: dict[str, str] = {}
    keep: dict[str, Values] = {}
    drop: dict[str, Values] = {}
    sum: dict[str, Names] = {}
    scale: dict[str, float] = {}

    subject: str | None = None
    ids: str | None = None
    time: str | None = None
    time_unit: Literal["years", "months", "days"] | None = None
    date: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    visit: str | None = None
    window_days: float | None = Field(None, ge=0)
    required: bool = False

    modalities: dict[str, Names] = {}
    modality: str | None = None
    exclude: Names = []
    scores: Names = []
    diagnosis: str | None = None
    covariates: Names = []
    icv: str | None = None

    mixed_scanners: bool = False
    snps: list[str] | str | None = None
    labels: tuple[int, int] | None = None


class Study(BaseModel):
    model_config = ConfigDict(extra="forbid")
    tables: list[dict[str, Any]] = Field(min_length=1)
    name: str | None = None
    credit: str = ""
    simulated: bool = False
    stages: dict[str, Values] | list[Any] = []
    visits: Names = []
    min_follow_ups: int = Field(0, ge=0)
    volumes: Names | None = None
    ranges: dict[str, tuple[float, float]] = {}
    structures: dict[str, Names] = {}
    exact_ids: bool = False


@dataclass
class Log:
    """What is wrong with a study, and what was done to its rows. Counts go into reports, so they name no subject."""

    source: str
    problems: list[str] = field(default_factory=list)
    intake: list[tuple[str, str, int]] = field(default_factory=list)

    def of(self, source: str) -> "Log":
        return replace(self, source=source)

    def problem(self, text: str) -> None:
        self.problems.append(f"{self.source}: {text}")

    def count(self, what: str, how_many: Any) -> None:
        if how_many:
            self.intake.append((self.source, what, int(how_many)))

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Note an error and go on, so that the next problem is found in the same run."""
        try:
            yield
        except UnicodeDecodeError:
            self.problem('The file is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')
        except OSError as error:
            self.problem(f"Cannot read {error.filename or 'the file'}: {error.strerror or error}.")
        except ValueError as error:
            self.problem(str(error).strip())

    def settle(self) -> None:
        """Raise all the problems so far, if there are any."""
        if problems := list(dict.fromkeys(self.problems)):
            raise ValueError("\n- ".join([f"The study has {len(problems)} problem(s):", *problems]))


def read_study(path: Path, log: Log) -> tuple[Study, list[Table]]:
    """The study's settings and tables, less any keys that are at fault."""
    with log.catching():
        if path.stat().st_size > MAX_STUDY_BYTES or path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise ValueError("This is not a study file, which is a short TOML file that names the tables.")
        try:
            keys = tomllib.loads(path.read_text(encoding="utf-8-sig").replace("\xa0", " "))
        except tomllib.TOMLDecodeError as error:
            hint = "Text goes in straight quotes, paths take / and not \\, and each table starts with [[tables]]."
            raise ValueError(f"Not valid TOML: {error}. {hint}") from None
    log.settle()
    study = _validate(Study, keys, log) or Study.model_construct(tables=[])
    tables = [_validate(Table, keys, log.of(f"{log.source}, table {i}")) for i, keys in enumerate(study.tables, 1)]
    return study, [table for table in tables if table]


def _validate(model: type[Model], keys: dict[str, Any], log: Log) -> Model | None:
    try:
        return model.model_validate(keys)
    except ValidationError as invalid:
        errors = invalid.errors()
    for error in errors:
        name = error["loc"][0]
        if error["type"] == "extra_forbidden":
            elsewhere = " It belongs above the first [[tables]]." if name in Study.model_fields else ""
            log.problem(f"Unknown key {name!r}.{elsewhere or nearest(name, model.model_fields)}")
        elif name == "tables":
            log.problem("Give at least one table, each under a line [[tables]].")
        else:
            log.problem(f"Key {name!r}: {error['msg']}.")
    faulty = {error["loc"][0] for error in errors}
    if any(info.is_required() and name in faulty for name, info in model.model_fields.items()):
        return None
    return model.model_validate({name: value for name, value in keys.items() if name not in faulty})
