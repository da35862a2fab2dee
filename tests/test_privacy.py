"""A saved model holds nothing of a few people, and the private folder is its owner's alone."""

import json
import stat

import numpy as np
import pytest
from sklearn.base import clone

import galenb
from galenb.io import stored
from galenb.metric.features import staging_features
from galenb.report.folders import Folders
from galenb.study import results
from galenb.study.models import fit_models

ROLES = {
    "modalities": {"M": ["hip", "tau", "rare marker"], "R": ["rare volume"]},
    "scores": ["Memory", "rare score"],
    "covariates": ["age", "rare covariate", "town"],
    "volumes": ["hip", "rare volume"],
    "icv": "head",
    "diagnosis": "dx",
}


def cohort_of(table, **keys):
    return galenb.Cohort.from_frame(table, subject="id", time="years", **{"modalities": {"M": ["hip", "tau"]}} | keys)


def contents(model, path):
    galenb.save_model(model, path)
    with np.load(path) as arrays:
        return {name: array.tobytes() for name, array in arrays.items()}


@pytest.mark.parametrize("seed", range(4))
def test_the_file_is_the_same_whatever_fewer_than_five_subjects_have(clinic, tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = clinic(40, seed=seed).assign(head=rng.normal(1.5e6, 1e5, 40).repeat(3))
    few = table.id.isin(rng.choice(table.id.unique(), 1 + seed, replace=False))
    files = []
    for town in ("Hay", "Ely"):
        rare = {f"rare {role}": rng.uniform(50, 60, 120) for role in ("marker", "volume", "score", "covariate")}
        rare = {name: np.where(few, values, np.nan) for name, values in rare.items()}
        cohort = cohort_of(table.assign(**rare, town=np.where(few, town, "London")), **ROLES)
        models = fit_models(cohort, ["Memory"])
        assert np.isfinite(results.predictions(models, cohort, 1)["forecasts"].predicted).all()
        files.append(contents(models, tmp_path / "models.npz"))
    assert files[0] == files[1]


def test_the_stager_names_no_category_that_few_subjects_still_have(clinic):
    table = clinic(40)
    in_hay = (table.years == 0) | (table.id == "p0")  # everyone else has moved away
    cohort = cohort_of(table.assign(town=np.where(in_hay, "Hay", "London")), covariates=["town"], diagnosis="dx")
    names = fit_models(cohort, [])["stager"].feature_names_in_
    assert [name for name in names if name.startswith("town")] == ["town=London"]


def test_no_subjects_score_is_stored_as_a_limit(clinic):
    assert np.isinf(galenb.Forecaster("Memory").fit(cohort_of(clinic(), scores=["Memory"])).limits_).all()


@pytest.mark.parametrize("model", [galenb.GALE(1), galenb.Trajectory()], ids=["GALE", "Trajectory"])
def test_small_fits_succeed_and_only_those_of_five_are_saved(clinic, tmp_path, model):
    for n in (1, 4):
        assert np.isfinite(model.fit_transform(cohort_of(clinic(n)))).all()
        with pytest.raises(ValueError, match=f"learned from {n} subject"):
            galenb.save_model(model, tmp_path / "m")
    table = clinic(6)
    table.loc[table.id < "p2", "hip"] = table.loc[table.id > "p3", "tau"] = np.nan  # every column is rare
    assert np.isfinite(model.fit_transform(cohort_of(table))).all()
    galenb.save_model(model, tmp_path / "m")


def test_a_file_holds_the_listed_values_and_no_others(clinic, tmp_path):
    cohort = cohort_of(clinic(), scores=["MMSE"], diagnosis="dx")
    X, y = staging_features(cohort), cohort.diagnosis[cohort.last]
    for kind, layout in stored.LAYOUTS.items():
        model = layout.estimator(**({"n_components": 1} if kind == "GALE" else {}))
        model.fit(X / X.std(), y) if "classes" in layout.values else model.fit(cohort)
        assert set(model.get_params()) == set(layout.parameters)
        unlisted = {name for name in vars(model) if name.endswith("_")} - set(layout.values.values())
        assert unlisted == ({"pairs_"} if kind == "DIML" else set())
        before = contents(model, tmp_path / "m")
        model.rows_ = X.to_numpy()
        assert contents(model, tmp_path / "m") == before
        assert clone(galenb.load_model(tmp_path / "m")).get_params() == model.get_params()


def test_a_record_that_lacks_a_value_is_refused(clinic, tmp_path):
    galenb.save_model(galenb.Trajectory().fit(cohort_of(clinic())), tmp_path / "m")
    with np.load(tmp_path / "m") as file:
        arrays = dict(file)
    document = json.dumps(json.loads(arrays["document"].tobytes())).replace('"scale"', '"scales"')
    np.savez(tmp_path / "m.npz", **arrays | {"document": np.frombuffer(document.encode(), np.uint8)})
    with pytest.raises(ValueError, match="'scale'"):
        galenb.load_model(tmp_path / "m.npz")


def test_a_function_as_a_parameter_is_refused_by_name(clinic, tmp_path):
    model = galenb.GALE(1).fit(cohort_of(clinic())).set_params(similarity=np.exp)
    with pytest.raises(ValueError, match="`similarity` is a function"):
        galenb.save_model(model, tmp_path / "m")


def test_the_private_folder_is_closed_to_others(tmp_path):
    for _ in ("when it is made", "and when it was open before"):
        Folders.of("study.toml")
        assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o700
        (tmp_path / "private").chmod(0o755)
