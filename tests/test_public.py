"""The open cohorts, and their download from a server of the test's own."""

import hashlib
import os
import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pooch
import pytest

import galenb
from galenb.datasets import download, load_available, public

CONTENT = b"ID,Visit\n1,1\n"


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    """The host is a local port that refuses, and the cache starts empty."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A file on a local server, with an empty folder as GALENB_DATA."""
    file = tmp_path / "site" / "commit" / "table.csv"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    (tmp_path / "own").mkdir()
    monkeypatch.setenv("GALENB_DATA", str(tmp_path / "own"))
    monkeypatch.setitem(download.FILES, "table.csv", ("commit", hashlib.sha256(CONTENT).hexdigest()))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}")
        yield file
        server.shutdown()


@pytest.fixture
def _copies():
    folder = os.environ.get("GALENB_DATA")
    if not folder or (os.environ.get("CI") != "true" and not all(Path(folder, f).exists() for f in download.FILES)):
        pytest.skip("GALENB_DATA does not hold the open cohorts")


def test_a_file_is_downloaded_once_and_never_into_the_users_folder(served, tmp_path):
    assert download.fetch("table.csv").read_bytes() == CONTENT
    served.unlink()
    assert download.fetch("table.csv").read_bytes() == CONTENT
    assert not list((tmp_path / "own").iterdir())


def test_a_changed_download_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(b"something else")
    with pytest.raises(download.Unavailable, match="another SHA-256"):
        download.fetch("table.csv")
    assert not list((tmp_path / "cache").iterdir())


def test_the_users_copy_comes_first_and_is_checked_but_never_replaced(served, tmp_path):
    copy = tmp_path / "own" / "table.csv"
    copy.write_bytes(CONTENT)
    assert download.fetch("table.csv") == copy
    copy.write_bytes(b"edited")
    with pytest.raises(ValueError, match="SHA-256 differs"):
        download.fetch("table.csv")
    assert copy.read_bytes() == b"edited"


def test_with_no_network_a_cohort_is_reported_as_lacking_but_fails_ci(tmp_path, monkeypatch):
    monkeypatch.setenv("GALENB_DATA", str(tmp_path))
    monkeypatch.delenv("CI", raising=False)
    cohorts, lacking = load_available(["oasis2", "paquid"])
    assert list(cohorts) == ["oasis2"]
    assert "paquid.rda" in lacking["paquid"] and "GALENB_DATA" in lacking["paquid"]
    monkeypatch.setenv("CI", "true")
    with pytest.raises(download.Unavailable):
        load_available(["paquid"])


@pytest.mark.usefixtures("_copies")
@pytest.mark.parametrize(
    ("name", "size"),
    [("oasis2-hippocampus", (150, 373, 5)), ("dti", (100, 340, 296)), ("paquid", (500, 2250, 4))],
)
def test_open_cohorts_have_their_documented_size_and_no_column_from_the_future(name, size):
    cohort = galenb.load(name)
    assert (len(cohort), *cohort.features.shape) == size
    assert not {"Group", "dem", "agedem", "Nscans"} & {*cohort.features, *cohort.covariates, *cohort.scores}
    ((score, (low, high)),) = cohort.about.ranges.items()
    assert cohort.scores[score].dropna().between(low, high).all()


@pytest.mark.usefixtures("_copies")
def test_the_two_dti_files_list_the_same_visits():
    first, second = public._read_r("DTI.RData"), public._read_r("DTI2.RData")
    for column in ("visit", "pasat"):
        np.testing.assert_array_equal(first[column][first["case"] == 1], second[column])
