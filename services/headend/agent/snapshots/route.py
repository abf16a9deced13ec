"""Answers `/v1/view/snapshot.jpg`, which docs/viewing.md describes."""

import math
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from hmac import compare_digest

from aiohttp import web

from headend.agent.reconcile.access import viewer_refusal
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.snapshots.decoder import Decoder, Job, NoPictureError
from headend.agent.snapshots.live import LivePictures
from headend.agent.snapshots.relay import Relay
from headend.agent.viewing.answers import RefusedError, Slots, send
from headend.agent.viewing.component import Viewing
from headend.archive.times import to_micros
from headend.links import Range, Scope, parse_time
from headend.links.ranges import written
from headend.model.layout import Role
from headend.model.roles import SOURCE_ROLES

NARROWEST, WIDEST = 16, 3_840
SNAPSHOTS_AT_ONCE = 4
REQUESTS_AT_ONCE = 512
_SLOT_WAIT_SECONDS = 5.0
_DECODE_SECONDS = 20.0
_LONGEST_REFRESH_SECONDS = 30  # a wall that asks this often stays counted, and soon sees a camera that has died
_HEADERS = {
    "Content-Type": "image/jpeg",
    "Cache-Control": "no-store",
    "Access-Control-Expose-Headers": "Age, Content-Length, Date, Refresh",
}


class SnapshotRoute:
    """Checks a request for a picture, and gets the picture from this machine, the ingest or the archive."""

    def __init__(
        self, streams: Mapping[str, DesiredStream], viewing: Viewing, live: LivePictures, relay: Relay, decoder: Decoder
    ) -> None:
        self._streams, self._viewing, self._live, self._relay, self._decoder = streams, viewing, live, relay, decoder
        self._requests = Slots(REQUESTS_AT_ONCE, "requests for pictures")
        # Apart, so that strangers at an open stream cannot keep anybody from the archive.
        self._live_slots = Slots(SNAPSHOTS_AT_ONCE, "live snapshots", wait_seconds=_SLOT_WAIT_SECONDS)
        self._archive_slots = Slots(SNAPSHOTS_AT_ONCE, "snapshots of the archive", wait_seconds=_SLOT_WAIT_SECONDS)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        now = datetime.now(UTC)
        try:
            at, width, thumbnail = read_query(request.query, now)
        except ValueError as error:
            raise RefusedError(400, str(error)) from None
        stream = self._admitted(request, at, now)
        async with self._requests.taken():
            try:
                if at is not None:
                    return await send(request, await self._recorded(stream.name, at, width), _HEADERS)
                jpeg, age, refresh = await self._newest(stream, width, thumbnail=thumbnail)
            except NoPictureError as error:
                what = f"picture at {written(at)}" if at else "live picture"
                raise RefusedError(503, f"The stream has no {what}: {error}.") from None
            headers = _HEADERS | {"Age": str(int(age))}
            if thumbnail:
                headers["Refresh"] = str(min(max(math.ceil(refresh), 1), _LONGEST_REFRESH_SECONDS))
            return await send(request, jpeg, headers)

    def _admitted(self, request: web.Request, at: datetime | None, now: datetime) -> DesiredStream:
        stream = self._streams.get(request.query.get("stream", ""))
        token = request.query.get("token") or request.headers.get("Authorization", "").partition(" ")[2]
        key = stream.peer_key.encode() if stream and at is None else b""
        if not (key and compare_digest(token.encode(errors="replace"), key)):
            wanted = Scope.LIVE if at is None else Range(at, at)
            if refusal := viewer_refusal(stream, token, wanted, now):
                raise RefusedError(refusal.status, refusal.message)
        assert stream is not None  # no token opens a stream that is not here
        return stream

    async def _newest(self, stream: DesiredStream, width: int, *, thumbnail: bool) -> tuple[bytes, float, float]:
        """Return a live picture, its age, and the seconds until a thumbnail is made anew."""
        if stream.role is Role.EDGE and (config := self._viewing.config.streams.get(stream.name)):
            query = {"thumbnail": "true"} if thumbnail else {"width": str(width)} if width else {}
            if relayed := await self._relay.picture(config, query):
                return relayed
            if thumbnail and not self._live.has_video(stream.name):
                raise NoPictureError("this edge gets none from its ingest, which is down, out of reach or too old")
        elif stream.role not in SOURCE_ROLES and stream.recording is None:
            raise NoPictureError("this streamer holds only its archive")
        refresh = 0.0
        if thumbnail:
            picture, refresh = await self._live.thumbnail(stream.name)
        else:
            async with self._live_slots.taken():
                picture = await self._live.snapshot(stream.name, width)
        return picture.jpeg, time.monotonic() - picture.time, refresh

    async def _recorded(self, name: str, at: datetime, width: int) -> bytes:
        reader, config = self._viewing.reader, self._viewing.config.streams[name]
        async with self._archive_slots.taken(), reader.moment(config, to_micros(at)) as file:
            if file is None:
                raise RefusedError(404, f"Nothing is recorded at {written(at)}.")
            mp4 = await reader.in_thread(file.read)
            return (await self._decoder.jpeg(Job(_DECODE_SECONDS, width, mp4=mp4, last=True)))[0]


def read_query(query: Mapping[str, str], now: datetime) -> tuple[datetime | None, int, bool]:
    """Return `at`, `width` or 0, and `thumbnail`. Raises ValueError with a sentence for the viewer."""
    at = parse_time("at", query["at"]) if "at" in query else None
    if at is not None and at > now:
        raise ValueError(f"at: {written(at)} is in the future; it is {written(now)}")
    width = query.get("width", "").strip()
    if width and not (width.isascii() and width.isdigit() and len(width) < 9 and NARROWEST <= int(width) <= WIDEST):
        raise ValueError(f"width: must be a whole number of pixels from {NARROWEST} to {WIDEST}")
    thumbnail = query.get("thumbnail", "false").lower()
    if thumbnail not in ("true", "false"):
        raise ValueError("thumbnail: must be true or false")
    if thumbnail == "true" and (at or width):
        raise ValueError("thumbnail: it is live and has a fixed width, so leave out at and width")
    return at, int(width or 0), thumbnail == "true"
