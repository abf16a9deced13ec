"""Puts a viewer's query on every address in a playlist, since a player does not carry a query over by itself."""

import re
from dataclasses import dataclass
from urllib.parse import quote

# An address is a line that is no tag, or the URI attribute of a tag.
_ADDRESS = re.compile(rb'(^[^#\s?][^\s?]*|(?<=[:,]URI=")[^"?]*)(?:\?([^"\s]*))?', re.MULTILINE)
_PLAIN_IN_QUERY = "%&=+/:;,@?!$'()*"


@dataclass(frozen=True, slots=True)
class Playlist:
    """Holds a playlist's text, cut at the end of each address, and the query that those addresses had."""

    pieces: tuple[bytes, ...]
    query: str

    @classmethod
    def parse(cls, text: bytes) -> "Playlist":
        pieces, position, query = [], 0, b""
        for address in _ADDRESS.finditer(text):
            pieces.append(text[position : address.end(1)])
            position, query = address.end(), address[2] or query
        return cls((*pieces, text[position:]), query.decode())

    def with_query(self, query: str) -> bytes:
        """Return the text for a viewer who sent `query`. What could end an attribute or a line is escaped."""
        suffix = f"?{quote(query, _PLAIN_IN_QUERY, errors='surrogateescape')}" if query else ""
        return suffix.encode().join(self.pieces)
