"""Imports point one way, and use only what other libraries make public."""

import ast
from graphlib import TopologicalSorter

from galenb.home import PACKAGE

FILES = {".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file for file in PACKAGE.rglob("*.py")}
MODULES = {name.removesuffix(".__init__"): file for name, file in FILES.items()}


def imported(file):
    """The dotted names that a file imports, within functions too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(file):
    names = [name for name in imported(file) if name.split(".")[0] == "galenb"]
    return {name if name in MODULES else name.rpartition(".")[0] for name in names}


def test_no_import_loops_between_modules_or_between_rooms():
    graph = {name: own_imports(file) for name, file in MODULES.items() if name != "galenb"}
    assert [name for name, needs in graph.items() if "galenb" in needs] == []
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)

    rooms = {}
    for name, needs in graph.items():
        room = name.split(".")[1]
        rooms.setdefault(room, set()).update({need.split(".")[1] for need in needs} - {room})
    assert "gale" in TopologicalSorter(rooms).static_order()
    assert not rooms["plots"], "a figure is drawn from a table alone"


def test_no_private_name_is_imported():
    names = [name for file in MODULES.values() for name in imported(file)]
    assert [name for name in names if "._" in name or "example_libraries" in name] == []
