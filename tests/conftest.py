"""Fixtures for the tests of reading: a small clean table, and the ways to make a Cohort of one."""

import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest

import galenb

OF_THE_STUDY = {"stages", "static", "volumes", "ranges", "exact_ids"}  # keys that go above the first table


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(str(key))} = {toml(part)}" for key, part in value.items()) + " }"
    return json.dumps(value).replace("Infinity", "inf")


@pytest.fixture
def read(tmp_path):
    """Read a study, given its text and that of its tables, with | between rows. `a` is a.csv."""

    def read(study, alleles=(), **tables):
        for name, rows in tables.items():
            (tmp_path / f"{name}.csv").write_text(rows.replace("|", "\n"), encoding="utf-8")
        (tmp_path / "study.toml").write_text(study, encoding="utf-8")
        return galenb.read_cohort(tmp_path / "study.toml", alleles)

    return read


@pytest.fixture
def clinic():
    """Made-up visits a year apart. `Memory` falls 2 points a year, and has no well-known range."""

    def clinic(n=40, visits=3, seed=0):
        rng = np.random.default_rng(seed)
        owner, years = np.repeat(np.arange(n), visits), np.tile(np.arange(visits), n)
        health = rng.normal(size=n)[owner] - 0.25 * years
        noise = rng.normal(size=(4, n * visits))
        columns = {
            "id": [f"p{i}" for i in owner],
            "years": years,
            "hip": (3600 + 350 * health + 60 * noise[0]).round(),
            "tau": np.exp(3 - 0.3 * health + 0.1 * noise[1]).round(2),
            "MMSE": (25 + 2 * health + noise[2]).round().clip(0, 30),
            "Memory": (40 + 8 * health + noise[3]).round(),
            "dx": np.array(["AD", "MCI", "NC"])[np.digitize(health, [-1, 0])],
            "age": rng.integers(62, 90, n)[owner],
        }
        return pd.DataFrame(columns)

    return clinic


@pytest.fixture(params=["from_frame", "study file"])
def build(request, tmp_path):
    """Make a Cohort of a table, each way in turn, with the same keys."""

    def build(table, **keys):
        keys = {"subject": "id", "time": "years", "modalities": {"M": ["hip", "tau"]}} | keys
        if request.param == "from_frame":
            return galenb.Cohort.from_frame(table.set_axis(range(2, len(table) + 2)), **keys)  # a file's row numbers
        table.to_csv(tmp_path / "visits.csv", index=False)
        above = [f"{key} = {toml(keys[key])}" for key in keys if key in OF_THE_STUDY]
        below = [f"{key} = {toml(keys[key])}" for key in keys if key not in OF_THE_STUDY]
        (tmp_path / "study.toml").write_text("\n".join([*above, "[[tables]]", 'path = "visits.csv"', *below]))
        return galenb.read_cohort(tmp_path / "study.toml")

    def advice(key, table, **keys):
        """The refusal of this table, and the value that it advises for `key`, read as a user would type it."""
        with pytest.raises(ValueError) as refusal:
            build(table, **keys)
        message = str(refusal.value)
        setting = re.search(rf"\b{key} ?= ?(\{{.*?\}}|\[.*?\])", message)[0]
        if request.param == "from_frame":
            return message, eval(f"dict({setting})")
        assert "visits.csv" in message
        return message, tomllib.loads(setting)

    build.advice = advice
    return build
