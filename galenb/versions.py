"""Which code is at work, so that a result is reused only where the same code would make it again."""

import ast
import site
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from types import FunctionType
from typing import Any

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


def altered(users_modules: Iterable[Path]) -> bool:
    """Whether a user has replaced one of galenb's functions, methods or plain constants since it was loaded."""
    users_files = {str(file) for file in users_modules}

    def is_users(value: object) -> bool:
        home = value.__globals__ if isinstance(value, FunctionType) else {}
        return home.get("__name__") == "__main__" or home.get("__file__") in users_files

    for name, module in list(sys.modules.items()):
        if name.startswith("galenb."):
            values = list(vars(module).values())
            methods = [method for value in values if isinstance(value, type) for method in vars(value).values()]
            if any(map(is_users, values + methods)):
                return True
            if any(getattr(module, key, None) != value for key, value in _constants(module.__file__).items()):
                return True
    return False


@cache
def _constants(file: str) -> dict[str, Any]:
    """The numbers, and tuples of them, that a module's source gives names to."""
    found = {}
    for statement in ast.parse(Path(file).read_bytes()).body:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            with suppress(ValueError):  # it is not a plain value
                found[statement.targets[0].id] = ast.literal_eval(statement.value)
    return {name: value for name, value in found.items() if isinstance(value, int | float | tuple)}


def digest(files: Iterable[Path]) -> str:
    """A hash of what the files hold."""
    return joblib.hash([file.read_bytes() if file.is_file() else None for file in files])


@cache
def libraries() -> dict[str, str]:
    """The version of Python, and of everything that is installed."""
    found = {library.name: library.version for library in distributions()}
    return {"Python": sys.version.split()[0]} | found
