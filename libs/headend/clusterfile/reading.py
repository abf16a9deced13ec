"""From a path to a cluster, or to every problem with its place."""

import json
import os
import sys
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import BinaryIO

from headend.clusterfile.errors import (
    ClusterFileError,
    FieldPath,
    MalformedError,
    Position,
    Problem,
    file_error,
    format_path,
)
from headend.clusterfile.json_tree import as_yaml, parse_json
from headend.clusterfile.schema import cluster_from_tree
from headend.clusterfile.secrets import SecretReader, local_secrets, placeholder_secrets
from headend.clusterfile.tree import Positions, Tree, is_empty, position_of
from headend.clusterfile.walk import FieldProblem, HiddenKey, TooManyProblemsError, Walk
from headend.clusterfile.yaml_tree import parse_yaml
from headend.model import bounds
from headend.model.cluster import Cluster

_READ_BYTES = 2**20


def read_cluster(path: str | PathLike[str], *, with_secrets: bool = True) -> Cluster:
    """Reads a cluster file, or standard input for `-`. Raises ClusterFileError, also if it cannot be opened.

    It reads the variables and files that the file names for its secrets, unless `with_secrets` is false.
    """
    name = fspath(path)
    secrets = local_secrets(Path(name).parent) if with_secrets else placeholder_secrets
    try:
        if name == "-":
            name = "<stdin>"
            return parse_cluster(_read(sys.stdin.buffer, name), name, secrets)
        with open(name, "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size, name)
            return parse_cluster(_read(file, name), name, secrets)
    except OSError as error:
        raise file_error(name, f"cannot be read: {error.strerror}") from None
    except MemoryError:
        pass  # leaving this block frees what was read
    raise file_error(name, "is too large for the memory that this process may use")


def _read(file: BinaryIO, name: str) -> bytes:
    """Reads a file in pieces, because one read up to the size limit would reserve that much memory for any file."""
    pieces, size = [], 0
    while piece := file.read(_READ_BYTES):
        pieces.append(piece)
        size += len(piece)
        _check_size(size, name)
    return b"".join(pieces)


def _check_size(size: int, name: str) -> None:
    if size > bounds.MAX_FILE_BYTES:
        raise file_error(name, f"is larger than the limit of {bounds.MAX_FILE_BYTES // 2**20} MiB")


def parse_cluster(data: bytes, name: str = "<text>", secrets: SecretReader | None = None) -> Cluster:
    """Parses the bytes of a cluster file. `name` labels the problems, and if it ends in `.json`, YAML is not tried."""
    _check_size(len(data), name)
    # A value takes many times its size once parsed, and the JSON parser cannot be stopped halfway.
    if sum(map(data.count, (b",", b"[", b"{"))) > bounds.MAX_VALUES:
        raise file_error(name, f"has more values than the limit of {bounds.MAX_VALUES:,}, going by commas and brackets")
    try:
        text = _decode(data)
        root, is_json = _parse(text, only_json=name.lower().endswith(".json"))
    except MalformedError as error:
        raise ClusterFileError(name, [error.problem]) from None
    # A failed export leaves an empty file, and pruning to it would delete everything.
    if is_empty(root):
        raise file_error(name, "is empty; for a cluster with nothing in it, write {}")
    walk = Walk(secrets=secrets)
    truncated = False
    try:
        cluster = cluster_from_tree(walk, root)
        if not walk.problems:
            return cluster
    except TooManyProblemsError:
        truncated = True
    raise ClusterFileError(name, _located(walk.problems, as_yaml(text) if is_json else text), truncated=truncated)


def _decode(data: bytes) -> str:
    # YAML and JSON allow the same encodings, and tell them apart in the same way.
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, errors="replace")
        position = Position.after(before)
        raise MalformedError(position, "is not UTF-8 or UTF-16 text: save the file as UTF-8") from None


def _parse(text: str, *, only_json: bool) -> tuple[Tree, bool]:
    try:
        return (parse_json(text) if text.strip() else None), True
    except MalformedError as error:
        if not only_json:
            return parse_yaml(text), False
        if error.problem.position is None:
            parse_yaml(as_yaml(text))  # meets the same duplicate key or deep nesting, and knows where
        raise


def _located(found: Sequence[FieldProblem], text: str) -> list[Problem]:
    """Gives each problem its line and column, by parsing the text again, and sorts them by position."""
    positions: Positions = {}
    try:
        root = parse_yaml(text, positions)
    except MalformedError:
        root, positions = None, {}

    def shown(path: FieldPath) -> str:
        return format_path(tuple(step for step in path if not isinstance(step, HiddenKey)))

    problems = []
    for path, message, earlier in found:
        if earlier is not None:
            first = position_of(earlier, root, positions)
            message += f"; the first is {shown(earlier)}" + (f", on line {first.line}" if first else "")
        problems.append(Problem(position_of(path, root, positions), shown(path), message))
    return sorted(problems, key=lambda problem: problem.position or Position(0, 0))
