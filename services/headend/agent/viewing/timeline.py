"""The route that tells a player what is recorded of a range."""

import json
from datetime import UTC, datetime, timedelta

from aiohttp import web

from headend.agent.viewing.answers import Slots, send
from headend.agent.viewing.requests import Admission, asked_range
from headend.agent.viewing.sources import Held, TimelineReader
from headend.archive.timeline import Span, Stretch, merge
from headend.archive.times import from_micros, to_micros, to_text

LONGEST_TIMELINE = timedelta(days=32)
TIMELINES_AT_ONCE = 4


class TimelineRoute:
    """Answers with the stretches and gaps of all machines together."""

    def __init__(self, reader: TimelineReader, admission: Admission) -> None:
        self._reader, self._admission = reader, admission
        self._slots = Slots(TIMELINES_AT_ONCE, "timelines", wait_seconds=5)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        wanted, now = asked_range(request, LONGEST_TIMELINE), datetime.now(UTC)
        admitted = self._admission.admit(request, wanted)
        end = max(min(wanted.end or now, now), wanted.start + timedelta.resolution)  # what is to come is no gap
        async with self._slots.taken():
            held = await self._reader.held(admitted.sources, to_micros(wanted.start), to_micros(end))
            body = await self._reader.in_thread(_written, held, wanted.start, end)
            headers = {"Content-Type": "application/json", "Cache-Control": admitted.cache_control(1)}
            return await send(request, body, headers)


def _written(held: Held, start: datetime, end: datetime) -> bytes:
    def row(span: Span | Stretch) -> dict[str, str]:
        return {"start": to_text(span.start), "end": to_text(span.end)}

    spans = [Span(from_micros(first), from_micros(last)) for its in held.spans.values() for first, last in its]
    timeline = merge({"": spans}, {}, start, end)
    rows = {"stretches": list(map(row, timeline.stretches)), "gaps": list(map(row, timeline.gaps))}
    return json.dumps({"from": to_text(start), "to": to_text(end), **rows, "complete": held.complete}).encode()
