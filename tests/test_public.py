"""The open cohorts, and their download from a server of the test's own."""

import hashlib
import os
import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pooch
import pytest
from sklearn.linear_model import RidgeCV

import galenb
from galenb.datasets import LOADERS, catalogue, download, load_available, r_files
from galenb.datasets.atlases import paint
from galenb.metric.selection import select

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
    first, second = r_files.read_r("DTI.RData"), r_files.read_r("DTI2.RData")
    for column in ("visit", "pasat"):
        np.testing.assert_array_equal(first[column][first["case"] == 1], second[column])


def test_a_file_that_has_another_name_at_its_source_is_kept_under_ours(served, monkeypatch):
    monkeypatch.setitem(download.FILES, "ours.csv", download.FILES["table.csv"])
    monkeypatch.setitem(download.REMOTE_NAMES, "ours.csv", "table.csv")
    copy = download.fetch("ours.csv")
    assert (copy.name, copy.read_bytes()) == ("ours.csv", CONTENT)


def test_a_slow_file_is_read_once_but_checked_every_time(served, tmp_path, monkeypatch):
    reads = []

    def read_r(name):
        reads.append(name)
        return {"id": ["a", "b"], "value": [1 / 3, np.nan], "other": [1, 2]}

    monkeypatch.setattr(r_files, "read_r", read_r)
    first = r_files.read_r_once("table.csv", ["value", "id"])
    pd.testing.assert_frame_equal(r_files.read_r_once("table.csv", ["value", "id"]), first, check_exact=True)
    assert len(reads) == 1
    assert list(r_files.read_r_once("table.csv", ["other"])) == ["other"]
    (tmp_path / "own" / "table.csv").write_bytes(b"edited")
    with pytest.raises(ValueError, match="SHA-256 differs"):
        r_files.read_r_once("table.csv", ["other"])


def test_the_catalogue_lists_every_open_cohort_without_a_download(monkeypatch):
    monkeypatch.delenv("GALENB_DATA", raising=False)
    cohorts = catalogue()
    assert set(cohorts.index) == set(LOADERS) - {"simulated"}
    assert list(cohorts) == ["people", "condition", "markers"]
    assert set(cohorts.index[cohorts["people"] == "OASIS"]) == {"oasis1", "oasis2", "oasis2-hippocampus"}


@pytest.mark.usefixtures("_copies")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "stages", "n_features", "scored", "covariates"),
    [
        ("oasis1", {"CDR 0": 95, "CDR 0.5": 68, "CDR 1+": 25}, 45, {"MMSE": 188}, ["Age", "Gender", "education level"]),
        ("wu-adrc", {"CDR 0": 45, "CDR 0.5": 44, "CDR 1": 26}, 10, {"FACTOR1": 109}, []),
        ("csf", {"control": 242, "impaired": 91}, 127, {}, ["transformed age", "male", "APOE4"]),
        ("csf-proteome", {"biochemical control": 109, "biochemical AD": 88}, 827, {"MMSE": 83}, ["age", "sex"]),
    ],
)
def test_single_visit_cohorts_have_their_documented_counts(name, stages, n_features, scored, covariates):
    cohort = galenb.load(name)
    assert cohort.about.stages == tuple(stages)
    assert pd.Series(cohort.diagnosis).value_counts().to_dict() == stages
    assert cohort.features.shape == (len(cohort), n_features)
    assert cohort.scores.count().to_dict() == scored
    assert list(cohort.covariates) == covariates
    assert (cohort.features.nunique() > 1).all()
    assert cohort.about.credit and not cohort.about.trust
    assert select(cohort).X.shape == (sum(stages.values()), n_features)


@pytest.mark.usefixtures("_copies")
@pytest.mark.parametrize(
    ("name", "forbidden"),
    [
        ("oasis1", "CDR|DEMENTED|MMSE|stage|ICV|NVox"),
        ("wu-adrc", "^k|FACTOR1|group|stage"),
        ("csf", "diagnosis|stage"),
        ("csf-proteome", "^_|tau|Abeta|P10636|site|MMSE|stage"),  # P10636 is tau's UniProt number
    ],
)
def test_nothing_that_gives_the_label_away_is_a_feature_or_a_covariate(name, forbidden):
    cohort = galenb.load(name)
    inputs = pd.Index([*cohort.features, *cohort.covariates])
    assert list(inputs[inputs.str.contains(forbidden)]) == []


@pytest.mark.usefixtures("_copies")
def test_oasis1_joins_each_scan_to_its_own_person():
    cohort = galenb.load("oasis1")
    hippocampus = cohort.features["Left-Hippocampus"] + cohort.features["Right-Hippocampus"]
    by_stage = (hippocampus / cohort.icv).groupby(cohort.diagnosis).mean()
    assert by_stage["CDR 0"] > by_stage["CDR 0.5"] > by_stage["CDR 1+"]

    # Each file has its own estimate of the head's size. They agree by our join, but not by the ids that were pasted in.
    scans = pd.read_csv(download.fetch("OASIS_FS_ASEG.csv"))
    by_our_join = scans.set_index(scans["Subject"] + "_MR1")["ICV"][cohort.subjects]
    by_pasted_id = scans.set_index("ID")["ICV"].reindex(cohort.subjects)
    etiv = pd.Series(cohort.icv, index=cohort.subjects)
    assert etiv.corr(by_our_join) > 0.9
    assert abs(etiv.corr(by_pasted_id)) < 0.3


@pytest.mark.usefixtures("_copies")
def test_oasis1_can_be_painted_and_its_volumes_predict_the_mmse():
    cohort = galenb.load("oasis1")
    assert cohort.about.volumes == tuple(cohort.features)
    atlas, image, n_known = paint(cohort.features.mean())
    assert (atlas, n_known) == ("Desikan-Killiany", 15)
    assert image.get_fdata().any()
    ridge = RidgeCV(np.logspace(-2, 4, 7))
    errors = galenb.compare_vectors(cohort, {"original": galenb.Baseline()}, {"ridge": ridge}, visit="baseline")
    assert errors["relative"].mean() < 100


@pytest.mark.usefixtures("_copies")
def test_proteins_are_on_a_log_scale_and_seldom_missing():
    proteins = galenb.load("csf-proteome").features
    assert proteins.max().max() < 40
    assert proteins.notna().mean().min() >= 0.9


@pytest.mark.slow
@pytest.mark.usefixtures("_copies")
@pytest.mark.filterwarnings("error::UserWarning")
def test_cdisc_is_labelled_as_sample_data_and_no_part_of_its_score_is_a_marker():
    cohort = galenb.load("cdisc")
    assert (len(cohort), *cohort.features.shape) == (254, 818, 5)
    assert "sample data, altered" in cohort.about.label
    assert cohort.about.ranges == {"ADAS11": (0, 70)}
    assert list(cohort.features) == ["delayed word recall", "visual search", "maze", "NPI-X", "DAD"]
    assert list(cohort.covariates) == ["AGE", "SEX", "EDUCLVL", "ARM"]
    assert cohort.features["DAD"].dropna().between(0, 1).all()
    assert galenb.load("cdisc").fingerprint == cohort.fingerprint  # the second load comes from the cache
