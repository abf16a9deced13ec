"""Cuts the bytes of an RTSP connection into messages and interleaved packets. Pure."""

from collections.abc import Mapping
from typing import NamedTuple

_PACKET_MARK = ord("$")
_LONGEST_MESSAGE = 1 << 16


class Message(NamedTuple):
    """A request or a response. The names of its headers are in lower case."""

    words: list[str]  # of its first line, at least three
    headers: Mapping[str, str]
    body: str


class Parser:
    """Holds what has come of a connection's next message or packet."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def read(self, data: bytes | memoryview) -> list[bytearray | Message]:
        """Return what `data` completes. A packet keeps its heading of four bytes. Raises ValueError for other text."""
        pending, position = self._pending, 0
        pending += data
        size = len(pending)
        items: list[bytearray | Message] = []
        while position + 4 <= size:
            if pending[position] == _PACKET_MARK:
                end = position + 4 + (pending[position + 2] << 8 | pending[position + 3])
                if end > size:
                    break
                items.append(pending[position:end])
            elif found := _message(pending, position):
                message, end = found
                items.append(message)
            else:
                break
            position = end
        del pending[:position]
        return items


def _message(data: bytearray, start: int) -> tuple[Message, int] | None:
    """Return the message at `start` and where it ends, or None if it is not whole yet."""
    head_end = data.find(b"\r\n\r\n", start)
    if head_end < 0:
        if len(data) - start > _LONGEST_MESSAGE:
            raise ValueError("a message has no end")
        return None
    first, *lines = data[start:head_end].decode(errors="replace").split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    length, words = int(headers.get("content-length", 0)), first.split()
    if len(words) < 3 or not 0 <= length <= _LONGEST_MESSAGE:
        raise ValueError("it is no RTSP message")
    end = head_end + 4 + length
    if end > len(data):
        return None
    return Message(words, headers, data[head_end + 4 : end].decode(errors="replace")), end


def encoded(first_line: str, headers: Mapping[str, object], body: str = "") -> bytes:
    """Return a message as it is sent."""
    content = body.encode()
    all_headers = {**headers, "Content-Length": len(content)} if content else headers
    lines = [first_line, *(f"{name}: {value}" for name, value in all_headers.items()), "", ""]
    return "\r\n".join(lines).encode() + content
