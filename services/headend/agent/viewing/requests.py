"""Reads what a viewer asks of the archive, and checks it against the link that the viewer presents."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from aiohttp import hdrs, web

from headend.agent.reconcile.access import viewer_refusal
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.viewing.answers import RefusedError
from headend.agent.viewing.component import Viewing
from headend.agent.viewing.sources import Source, sources_of
from headend.links import Range, parse_range, verify


@dataclass(frozen=True, slots=True)
class Admitted:
    """A request whose link opens the range that it asks for."""

    stream: str
    sources: list[Source]
    valid_seconds: int  # until the link expires
    token: str = field(repr=False)

    @property
    def query(self) -> str:
        """The part of an address that passes on the stream and the link."""
        return urlencode({"stream": self.stream, "token": self.token})

    def cache_control(self, seconds: int) -> str:
        """A cache keys an answer by its address, which holds the link, and must not outlast that."""
        return f"max-age={min(seconds, self.valid_seconds)}"


class Admission:
    """Checks requests for the archive. `streams` is changed in place as the config changes."""

    def __init__(self, viewing: Viewing, streams: Mapping[str, DesiredStream]) -> None:
        self._viewing, self._streams = viewing, streams

    def admit(self, request: web.Request, wanted: Range) -> Admitted:
        """Raises RefusedError."""
        name, now = request.query.get("stream", ""), datetime.now(UTC)
        if not name:
            raise RefusedError(400, "the address names no stream: add stream=NAME")
        scheme, _, bearer = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        token = request.query.get("token") or (bearer if scheme.lower() == "bearer" else "")
        if refusal := viewer_refusal(self._streams.get(name), token, wanted, now):
            raise RefusedError(refusal.status, refusal.message)
        if not (sources := sources_of(self._viewing.config.streams[name])):
            raise RefusedError(404, "this stream has no archive: it is not recorded")
        expires = verify(token, name, self._streams[name].link_keys, now).expires
        return Admitted(name, sources, (expires - now) // timedelta(seconds=1), token)


def asked_range(request: web.Request, longest: timedelta | None, *, needs_end: bool = False) -> Range:
    """Return the range in `from` and `to`. Raises RefusedError."""
    try:
        end = request.query.get("to", "" if needs_end else None)
        return parse_range(request.query.get("from"), end, datetime.now(UTC), longest)
    except ValueError as error:
        raise RefusedError(400, str(error)) from None


def nothing_recorded(complete: bool) -> RefusedError:
    """Return the refusal for a range in which no video was found. `complete` says that every machine answered."""
    if complete:
        return RefusedError(404, "nothing is recorded in that range")
    return RefusedError(503, "no video was found in that range, but a machine that may hold it does not answer")
