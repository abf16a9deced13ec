import ast
import sys

import pytest

from tests.packaging.dependencies import PROJECT, declared_distributions, top_level_paths
from tests.support.programs import ROOT


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


@pytest.mark.slow
def test_the_declared_dependencies_cover_what_the_source_imports():
    extras = PROJECT["optional-dependencies"].keys() - {"dev", "solver"}
    provided = {name.partition(".")[0] for name in top_level_paths(declared_distributions(*extras))}
    files = [*ROOT.glob("libs/**/*.py"), *ROOT.glob("services/**/*.py")]
    imported = {name.partition(".")[0] for file in files for name in imported_by(file)}
    assert "grpc" in imported
    assert "pytest" not in provided
    # The stubs of boto3 are imported for the type checker alone.
    assert imported - provided - sys.stdlib_module_names <= {"headend", "types_boto3_s3"}
