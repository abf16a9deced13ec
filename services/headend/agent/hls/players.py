"""Tells HLS players apart, so that they can be counted.

Many may share an address and a token. So the first playlist gives each a random `viewer` parameter, which it then sends
with every request for a list of segments. The addresses of segments do not have it, so a CDN keeps one copy of each.
"""

import secrets

_FIRST_PLAYLIST = "index.m3u8"
_PARAMETER = "viewer="


def onward_query(file: str, query: str) -> str:
    """Return the query for the addresses in a playlist that was asked for with `query`."""
    pairs = [pair for pair in query.split("&") if pair and not pair.startswith(_PARAMETER)]
    return "&".join([*pairs, _PARAMETER + secrets.token_hex(6)] if file == _FIRST_PLAYLIST else pairs)


def identity(file: str, query: str, *about_client: str) -> int | None:
    """Return what stands for the player that asks for a list of segments, or None for any other file.

    One that did not come through the first playlist is known only by its query and `about_client`.
    """
    if file == _FIRST_PLAYLIST or not file.endswith(".m3u8"):
        return None
    return hash(query if _PARAMETER in query else (query, *about_client))
