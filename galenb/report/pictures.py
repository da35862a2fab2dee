"""A picture of one subject's history and forecast. It shows a person, so it goes to the private folder."""

from pathlib import Path

from galenb.clinical import main_score
from galenb.errors import nearest
from galenb.files import replacing
from galenb.plots.forecast import histories
from galenb.report.folders import Folders, slug
from galenb.report.page import open_cohort
from galenb.study.applying import open_models
from galenb.study.results import course

DPI = 200


def draw_forecast(
    study: str, subject: object, score: str | None = None, years: float = 3.0, models: str | None = None
) -> Path:
    """Draw one subject's past scores, and their forecast for every horizon up to `years`.

    Parameters
    ----------
    study : str
        A study file, or a name for `galenb.load`, on which notebook 12 has been run.
    subject : str or int
        The subject's id, as it stands in forecasts.csv.
    score : str, optional
        The score to draw. By default it is MMSE, or else the first that was forecast.
    years : float, default=3.0
        How far past the subject's last visit to draw.
    models : str, optional
        Another study's private folder, whose models are to be used in place of this study's own.

    Returns
    -------
    picture : Path
        A PNG file under `pictures`, in the study's private folder.

    Examples
    --------
    >>> import galenb
    >>> from galenb.report.folders import Folders
    >>> from galenb.study.models import MODELS, fit_models
    >>> models = fit_models(galenb.load("oasis2"), ["MMSE"])  # as notebook 12 does
    >>> galenb.save_model(models, Folders.of("oasis2").subjects / MODELS)
    >>> draw_forecast("oasis2", "OAS2_0002", years=5).name
    'oas2-0002_mmse.png'
    """
    study = str(study)
    folder = Folders.of(study).subjects
    fitted, cohort, *_ = open_models(str(models or folder), study, open_cohort(study))

    forecasters = fitted["forecasters"]
    score = score or main_score(forecasters) or ""
    if score not in forecasters:
        raise ValueError(f"There is no forecast of {score!r}; the models have {list(forecasters)}.")
    ids = cohort.subjects.astype(str)
    if str(subject) not in ids:
        raise ValueError(f"The study has no subject {str(subject)!r}.{nearest(str(subject), ids)}")

    history = fitted["adjuster"].transform(cohort[ids == str(subject)])
    figure = histories(course(forecasters[score], history, years).assign(title=f"subject {subject}"), score)
    path = folder / "pictures" / f"{slug(str(subject))}_{slug(score)}.png"
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=DPI, bbox_inches="tight")
    return path
