"""Which code is at work, so that a result is reused only where the same code would make it again."""

import site
import sys
import time
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import joblib

from galenb.home import PACKAGE

IMPORTED_AT = time.time()
INSTALLED = (sys.prefix, sys.base_prefix, site.getusersitepackages())  # the folders that hold libraries


def package_files() -> list[Path]:
    return sorted(PACKAGE.rglob("*.py"))


def own_modules() -> list[Path]:
    """The files of the loaded modules that no version number covers, such as one that a user wrote."""
    names = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    files = {Path(name) for name in names if isinstance(name, str) and not name.startswith(INSTALLED)}
    return sorted(file for file in files if PACKAGE not in file.parents and file.is_file())


def edited(files: Iterable[Path], since: float = IMPORTED_AT) -> bool:
    """Whether any of these has changed, by default since galenb was imported. If so, other code may be loaded."""
    return any(not file.exists() or file.stat().st_ctime > since for file in files)


def digest(files: Iterable[Path]) -> str:
    """A hash of what the files hold."""
    return joblib.hash([file.read_bytes() if file.is_file() else None for file in files])


@cache
def libraries() -> dict[str, str]:
    """The version of Python, and of everything that is installed."""
    found = {library.name: library.version for library in distributions()}
    return {"Python": sys.version.split()[0]} | found
