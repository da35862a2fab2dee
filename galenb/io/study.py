"""The study file: its keys, and reading them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from galenb.errors import nearest
from galenb.intake.cells import fits, fits_any
from galenb.intake.log import Log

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
    encoding: str | None = None
    row_names: bool | None = None
    missing: dict[str, Values] | Values | None = None
    censored: Names = []
    trust: Names = []
    wide: str | None = None
    rename: dict[str, str] = {}
    keep: dict[str, Values] = {}
    drop: dict[str, Values] = {}
    sum: dict[str, Names] = {}
    scale: dict[str, float] = {}

    subject: str | None = None
    ids: str | None = None
    time: str | None = None
    time_unit: Literal["years", "months", "weeks", "days"] | None = None
    times: dict[str, float | str] = {}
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
    categories: Names = []
    icv: str | None = None
    site: str | None = None
    death: str | None = None
    onset: str | None = None

    mixed_scanners: bool = False
    snps: list[str] | str | None = None
    labels: tuple[int, int] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"there is no encoding named {name!r}") from None
        return name

    def may_read(self, column: object) -> bool:
        """Whether a column of the file can be among this entry's numbers."""
        names: list[Any] = [
            *self.scores,
            *self.covariates,
            *(name for names in self.modalities.values() for name in names),
        ]
        column = next((new for old, new in self.rename.items() if fits(old, column)), column)
        if fits_any(self.exclude, column) and column not in names:
            return False
        if self.modality or self.wide or not names:
            return True
        names += [self.time, self.diagnosis, self.icv, self.death, self.onset]
        names += [name for parts in self.sum.values() for name in parts]
        return fits_any(filter(None, names), column)


class Study(BaseModel):
    model_config = ConfigDict(extra="forbid")
    tables: list[dict[str, Any]] = Field(min_length=1)
    name: str | None = None
    credit: str = ""
    simulated: bool = False
    stages: dict[str, Values] | list[Any] = []
    static: Names = []
    visits: Names = []
    min_follow_ups: int = Field(0, ge=0)
    volumes: Names | None = None
    ranges: dict[str, tuple[float, float]] = {}
    structures: dict[str, Names] = {}
    exact_ids: bool = False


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
            elsewhere += " It belongs under a [[tables]]." if name in Table.model_fields else ""
            log.problem(f"Unknown key {name!r}.{elsewhere}{nearest(name, model.model_fields)}")
        elif name == "tables":
            log.problem("Give at least one table, each under a line [[tables]].")
        else:
            log.problem(f"Key {name!r}: {error['msg']}.")
    faulty = {error["loc"][0] for error in errors}
    if any(info.is_required() and name in faulty for name, info in model.model_fields.items()):
        return None
    return model.model_validate({name: value for name, value in keys.items() if name not in faulty})
