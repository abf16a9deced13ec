"""A newcomer can ask any package or class what it is for."""

import ast

from tests.support.programs import ROOT

GENERATED = ROOT / "libs/headend/v1"
SOURCES = [
    file for root in ("libs", "services") for file in sorted((ROOT / root).rglob("*.py")) if file.parent != GENERATED
]


def test_every_package_has_a_docstring():
    # Alembic loads the scripts under migrations/ by their paths, so those folders are not packages.
    openings = sorted({file.with_name("__init__.py") for file in SOURCES if "migrations" not in file.parts})
    assert openings
    bare = [file for file in openings if not (file.exists() and ast.get_docstring(ast.parse(file.read_bytes())))]
    assert [str(file.relative_to(ROOT)) for file in bare] == []


def test_every_class_has_a_docstring():
    classes = [
        (f"{file.relative_to(ROOT)}: {node.name}", ast.get_docstring(node))
        for file in SOURCES
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ClassDef)
    ]
    assert classes
    assert [name for name, docstring in classes if not docstring] == []
