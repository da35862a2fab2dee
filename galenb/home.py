"""Where the files that come with galenb are: the notebooks, the published tables and the example study."""

from pathlib import Path

PACKAGE = Path(__file__).parent
HOME = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent  # a wheel carries both folders inside
DATA = HOME / "data"
NOTEBOOKS = HOME / "notebooks"
