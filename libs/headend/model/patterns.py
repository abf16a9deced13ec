"""Patterns of names, in which `*` stands for any text, slashes included."""

from collections.abc import Sequence

from headend.model.names import valid_stream_name


def valid_stream_pattern(pattern: str) -> str:
    """Return the pattern, or raise ValueError if it is not a stream's name with any `*` in place of some text."""
    try:
        valid_stream_name(pattern.replace("*", "x"))
    except ValueError:
        raise ValueError("must be a stream's name, in which * stands for any text, as in shops/12/*") from None
    return pattern


def matches(pattern: str, text: str) -> bool:
    return matches_pieces(pattern.split("*"), text)


def matches_pieces(pieces: Sequence[str], text: str) -> bool:
    """Tell whether the whole text is these pieces with anything between. Unlike a regex, this never backtracks."""
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    position = len(first)
    for piece in middle:
        if (found := text.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return text.startswith(first) and text.endswith(last, position)
