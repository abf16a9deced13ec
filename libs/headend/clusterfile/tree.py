"""A parsed file, before its fields have a meaning: dicts, lists, text, and None for an empty value.

Numbers and booleans stay text until a field asks for one, which is how `name: 007` keeps its zeros.
"""

from typing import TypeAlias

from headend.clusterfile.errors import FieldPath, Position

Tree: TypeAlias = "dict[str, Tree] | list[Tree] | str | bool | None"

# Keyed by a container's id() and a key or an index in it, so valid only while the tree is alive.
Positions: TypeAlias = dict[tuple[int, str | int], Position]


class NullWord(str):
    """YAML's unquoted `null` or `~`: the default where there is one, and otherwise the text that was typed."""

    __slots__ = ()


def is_empty(value: Tree) -> bool:
    return value is None or value == "" or type(value) is NullWord


def position_of(path: FieldPath, root: Tree, positions: Positions) -> Position | None:
    """Returns the position of the field at `path`, or of its nearest parent if the file lacks the field."""
    position = positions.get((id(None), 0))
    node = root
    for step in path:
        if (id(node), step) not in positions:
            break
        position = positions[id(node), step]
        if isinstance(node, dict):
            node = node[str(step)]
        elif isinstance(node, list):
            node = node[int(step)]
    return position
