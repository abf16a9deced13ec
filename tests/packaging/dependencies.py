"""The installed distributions that pyproject.toml asks for."""

import tomllib
from importlib import metadata

from packaging.requirements import Requirement

from tests.support.programs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def declared_distributions(*extras):
    """What installing Headend with these extras brings, directly or not."""
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    waiting, seen, found = list(map(Requirement, lines)), set(), {}
    while waiting:
        wanted = waiting.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        distribution = metadata.distribution(wanted.name)
        found[distribution.name] = distribution
        for needed in map(Requirement, distribution.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(needed)
    return list(found.values())


def top_level_paths(distributions):
    """Their folders and files in site-packages, by name."""
    paths = {}
    for distribution in distributions:
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            paths[name] = distribution.locate_file(name)
    return paths
