"""Counts streams by their state, their warnings and their tracks, for the gauges.

Streamers choose the codes and the codecs' names, so only the most frequent get a series of their own.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from headend.placement.api.assessing import totals_of
from headend.placement.api.health import Reported
from headend.placement.api.tallies import FRAME_RATES, HEIGHTS, KEYFRAME_SECONDS, Tally
from headend.placement.api.view import Read, View
from headend.rpc.refusal import RefusalError
from headend.tasks.supervision import detach
from headend.telemetry.metrics import MEASURE_SECONDS, Gauge, Reading
from headend.v1.health_pb2 import HealthState, StandbyState
from headend.wire.health import standby_state_name, state_name
from headend.wire.streamers import DISK_FAULT_TO_PROTO

MAX_LABEL_VALUES = 30
MAX_VIEWER_SERIES = 1_000  # of streams, and of streamers

_WAIT_SECONDS = MEASURE_SECONDS / 2
_LABELS = {
    Gauge.STREAMS: "state",
    Gauge.STANDBYS: "state",
    Gauge.STREAM_WARNINGS: "code",
    Gauge.VIDEO_CODECS: "codec",
    Gauge.AUDIO_CODECS: "codec",
    Gauge.VIDEO_HEIGHTS: "up_to",
    Gauge.FRAME_RATES: "up_to",
    Gauge.KEYFRAME_INTERVALS: "up_to",
    Gauge.PROCESSED_STREAMS: "work",
}
_ALWAYS_GIVEN = {
    Gauge.STREAMS: [state_name(state) for state in HealthState.values() if state],
    Gauge.STANDBYS: [standby_state_name(state) for state in StandbyState.values() if state],
    Gauge.STREAM_WARNINGS: ["other"],
    Gauge.VIDEO_CODECS: ["other"],
    Gauge.AUDIO_CODECS: ["other"],
    Gauge.VIDEO_HEIGHTS: [*map(str, HEIGHTS), "+Inf"],
    Gauge.FRAME_RATES: [*map(str, FRAME_RATES), "+Inf"],
    Gauge.KEYFRAME_INTERVALS: [*map(str, KEYFRAME_SECONDS), "+Inf"],
    Gauge.PROCESSED_STREAMS: ["remux", "audio_conversion"],
}


class HealthGauges:
    """Counts for one term. One after a large change can outlast a scrape, which then gets the count before it."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._latest: list[Reading] = []
        self._counted: asyncio.Event | None = None  # of the count that is under way

    async def readings(self, now: float) -> list[Reading]:
        if (counted := self._counted) is None:
            counted = self._counted = asyncio.Event()
            detach("counting streams for the metrics", self._count(now, counted))
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await counted.wait()
        return self._latest

    async def _count(self, now: float, counted: asyncio.Event) -> None:
        latest: list[Reading] = []
        try:
            with suppress(RefusalError):  # it has stopped leading meanwhile
                latest = await health_readings(self._view, now)
        finally:
            self._latest, self._counted = latest, None
            counted.set()


async def health_readings(view: View, now: float) -> list[Reading]:
    """Count all streams, of which only those are assessed that may have changed. Planning may go on meanwhile."""
    counts: defaultdict[Gauge, Counter[str]] = defaultdict(Counter)
    for gauge, values in _ALWAYS_GIVEN.items():
        counts[gauge].update(dict.fromkeys(values, 0))
    tallies = await view.read(_tallies(view, now))
    for tally, count in tallies:
        for gauge, value in _values(tally):
            counts[gauge][value] += count
    short = sum(count for tally, count in tallies if tally.short_of_copies)
    async with view.read_lock():
        unapplied = sum(bool(machine.online and machine.config_error) for machine in view.machines.values())
        online = [machine for machine in view.machines.values() if machine.online]
        viewers = _viewer_readings(view.reported)
    readings = [Reading(Gauge.CONFIG_ERRORS, unapplied), Reading(Gauge.SHORT_OF_COPIES, short)]
    readings.append(Reading(Gauge.ARCHIVES_FAILING, sum(machine.status.archive_failing for machine in online)))
    readings += viewers
    faults = Counter(fault for machine in online for fault in machine.disk_faults)
    readings += (
        Reading(Gauge.DISK_PROBLEMS, faults[number], {"fault": fault.value})
        for fault, number in DISK_FAULT_TO_PROTO.items()
    )
    for gauge, counter in counts.items():
        shown = Counter(dict(counter.most_common(MAX_LABEL_VALUES)))
        if rest := counter.total() - shown.total():
            shown["other"] += rest
        readings += (Reading(gauge, count, {_LABELS[gauge]: value}) for value, count in shown.items())
    return readings


def _tallies(view: View, now: float) -> Read[list[tuple[Tally, int]]]:
    view.totals.count_tracks()
    return (yield from totals_of(view, now)).counts()


def _viewer_readings(reported: Reported) -> list[Reading]:
    """Return the total, and a series for each of the most watched streams and streamers."""
    streams, machines = reported.viewers, reported.machines
    streamers = Counter(
        {name: sum(each.reports.viewers.values()) for name, each in machines.items() if each.online and each.reports}
    )
    readings = [Reading(Gauge.VIEWERS, streams.total())]
    for gauge, label, counts in (
        (Gauge.STREAM_VIEWERS, "stream", streams),
        (Gauge.STREAMER_VIEWERS, "streamer", streamers),
    ):
        readings += (Reading(gauge, n, {label: name}) for name, n in counts.most_common(MAX_VIEWER_SERIES) if n)
    return readings


def _values(tally: Tally) -> Iterator[tuple[Gauge, str]]:
    """Yield each series in which a stream counts."""
    yield Gauge.STREAMS, state_name(tally.state)
    if tally.standby is not None:
        yield Gauge.STANDBYS, standby_state_name(tally.standby)
    yield from ((Gauge.STREAM_WARNINGS, code) for code in tally.warnings)
    if tracks := tally.tracks:
        yield from ((Gauge.AUDIO_CODECS, codec) for codec in tracks.audio_codecs)
        known = (
            (Gauge.VIDEO_CODECS, tracks.video_codec),
            (Gauge.VIDEO_HEIGHTS, tracks.height),
            (Gauge.FRAME_RATES, tracks.frame_rate),
            (Gauge.KEYFRAME_INTERVALS, tracks.keyframe_seconds),
            (Gauge.PROCESSED_STREAMS, "remux" if tracks.remuxed else ""),
            (Gauge.PROCESSED_STREAMS, "audio_conversion" if tracks.converts_audio else ""),
        )
        yield from (each for each in known if each[1])
