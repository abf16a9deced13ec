"""Builds a tree from JSON, which the standard library reads many times faster than the YAML parser would."""

import json
import re

from headend.clusterfile.errors import MalformedError, Position
from headend.clusterfile.tree import Tree
from headend.model import bounds
from headend.model.errors import quoted

# What JSON allows and the YAML parser does not, or counts as a line break.
_NOT_YAML = re.compile(r"\\\\|\\u[dD]|[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def parse_json(text: str) -> Tree:
    try:
        tree: Tree = json.loads(text, object_pairs_hook=_mapping, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise MalformedError(Position(error.lineno, error.colno), f"not valid JSON: {_cause(error)}") from None
    except RecursionError:
        raise MalformedError(None, f"nested deeper than the limit of {bounds.MAX_NESTING} levels") from None
    return tree


def as_yaml(text: str) -> str:
    """Rewrites JSON so that the YAML parser accepts it, with every value at the same position.

    Only the YAML parser can report where a value stands.
    """
    return _NOT_YAML.sub(lambda found: "_" * len(found[0]), text.replace("\t", " "))


def _mapping(pairs: list[tuple[str, Tree]]) -> dict[str, Tree]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise MalformedError(None, f"duplicate key {quoted(key)}")
            seen.add(key)
    return mapping


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 2]
    if after == "``":
        return "remove the Markdown fence (```) around the text"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one, or use YAML"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "a comma must not follow the last entry"
    return error.msg.removesuffix(" at")
