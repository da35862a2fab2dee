"""Where files are: those that come with galenb, those that a user names, and those that a run writes."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent
HOME = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent  # a wheel carries these folders inside
DATA = HOME / "data"
NOTEBOOKS = HOME / "notebooks"


def project_folder() -> Path:
    """The working folder; or its parent, for a notebook that JupyterLab runs inside `notebooks`."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def output_folder() -> Path:
    """The folder that holds `results` and `private`."""
    return Path(os.environ.get("GALENB_OUT") or project_folder()).resolve()


def locate(typed: str) -> Path:
    """A path that a user typed as a parameter, so that it means the same on the command line and in a notebook."""
    path = Path(typed).expanduser()
    places = [Path.cwd() / path, project_folder() / path, output_folder() / path]
    return next((place for place in places if place.exists()), places[1]).resolve()
