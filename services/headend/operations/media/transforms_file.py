"""Reads the operator's file of transforms, and reports each of its faults with its line."""

import re
from pathlib import Path

from pydantic import ValidationError

from headend.clusterfile.errors import ClusterFileError, FieldPath, MalformedError, Problem, format_path
from headend.clusterfile.tree import Positions, Tree, position_of
from headend.clusterfile.yaml_tree import parse_yaml
from headend.operations.blobstores.settings import StoresFileError, text_of
from headend.operations.media.presets import PRESETS, Preset, preset_among
from headend.operations.media.profiles import Profile

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")  # it becomes part of a blob's name
_ALIAS = re.compile(r"[^\s,]([^,]{0,198}[^\s,])?")


class TransformsFileError(Exception):
    """The file of transforms cannot be used."""


def read_transforms(file: Path) -> dict[str, Preset]:
    """Returns the file's transforms, by name and by alias. Raises TransformsFileError."""
    positions: Positions = {}
    try:
        root = parse_yaml(text_of(file), positions)
    except StoresFileError as error:
        raise TransformsFileError(str(error)) from None
    except MalformedError as error:
        raise TransformsFileError(ClusterFileError(str(file), [error.problem])) from None
    sections = {name: each for name, each in root.items() if isinstance(each, dict)} if isinstance(root, dict) else {}
    if not sections or sections != root or not sections.keys() <= {"transforms", "aliases"}:
        raise TransformsFileError(f"{file}: it must hold only `transforms:` and `aliases:`, with names under each")
    found: dict[str, Preset] = {}
    faults: list[tuple[FieldPath, str]] = []
    taken = {preset.name.lower() for preset in PRESETS}
    for section in ("transforms", "aliases"):
        for name, value in sections.get(section, {}).items():
            try:
                if name.lower() in taken:
                    raise ValueError("the name is taken, and letter case does not tell names apart")
                taken.add(name.lower())
                found[name] = _transform(name, value) if section == "transforms" else _alias(name, value, found)
            except ValidationError as error:
                faults += [
                    ((section, name, *each["loc"]), each["msg"].removeprefix("Value error, "))
                    for each in error.errors()
                ]
            except ValueError as error:
                faults.append(((section, name), str(error)))
        if faults:  # an alias of a faulty transform would be reported too
            problems = [Problem(position_of(at, root, positions), format_path(at), message) for at, message in faults]
            raise TransformsFileError(ClusterFileError(str(file), problems))
    return found


def _transform(name: str, settings: Tree) -> Preset:
    if not _NAME.fullmatch(name):
        raise ValueError("a transform's name is up to 63 letters, digits, - and _")
    return Preset(name, Profile.model_validate(settings), f"-{name}")


def _alias(name: str, target: Tree, found: dict[str, Preset]) -> Preset:
    if not _ALIAS.fullmatch(name):
        raise ValueError("an alias is up to 200 characters, with no comma")
    if not isinstance(target, str):
        raise ValueError("must be the name of a transform")
    return preset_among(found, target)
