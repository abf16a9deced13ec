"""Counts streams by their state, their warnings and their tracks, for the gauges.

Streamers choose the codes and the codecs' names, so only the most frequent get a series of their own.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

from headend.placement.api.assessing import assessor_of
from headend.placement.api.copies import count_short_of_copies
from headend.placement.api.health import Health, viewers_by_stream
from headend.placement.api.view import Read, View
from headend.placement.scheduler.inputs import Machine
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
_HEIGHTS = (360, 576, 720, 1080, 1440, 2160)
_FRAME_RATES = (5, 15, 30, 60)
_KEYFRAME_SECONDS = (1, 2, 4, 10)
_ALWAYS_GIVEN = {
    Gauge.STREAMS: [state_name(state) for state in HealthState.values() if state],
    Gauge.STANDBYS: [standby_state_name(state) for state in StandbyState.values() if state],
    Gauge.STREAM_WARNINGS: ["other"],
    Gauge.VIDEO_CODECS: ["other"],
    Gauge.AUDIO_CODECS: ["other"],
    Gauge.VIDEO_HEIGHTS: [*map(str, _HEIGHTS), "+Inf"],
    Gauge.FRAME_RATES: [*map(str, _FRAME_RATES), "+Inf"],
    Gauge.KEYFRAME_INTERVALS: [*map(str, _KEYFRAME_SECONDS), "+Inf"],
    Gauge.PROCESSED_STREAMS: ["remux", "audio_conversion"],
}
_TOLERANCE = 1.05  # a measured 30.2 frames a second is a stream of 30


class HealthGauges:
    """Counts for one term. A count of a large cluster can outlast a scrape, which then gets the count before it."""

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
    """Count all streams. Planning may go on meanwhile."""
    counts: defaultdict[Gauge, Counter[str]] = defaultdict(Counter)
    for gauge, values in _ALWAYS_GIVEN.items():
        counts[gauge].update(dict.fromkeys(values, 0))
    await view.read(_count_all(view, now, counts))
    short = await view.read(count_short_of_copies(view))
    async with view.read_lock():
        unapplied = sum(bool(machine.online and machine.config_error) for machine in view.machines.values())
        online = [machine for machine in view.machines.values() if machine.online]
        viewers = _viewer_readings(view.machines)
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


def _count_all(view: View, now: float, counts: defaultdict[Gauge, Counter[str]]) -> Read[None]:
    assessor = yield from assessor_of(view, now)
    for name in list(view.planner.state.streams):
        if health := assessor.assess(name):
            _count(health, counts)
        if standby := assessor.standby(name):
            counts[Gauge.STANDBYS][standby_state_name(standby.state)] += 1
        yield


def _viewer_readings(machines: Mapping[str, Machine]) -> list[Reading]:
    """Return the total, and a series for each of the most watched streams and streamers."""
    streams = viewers_by_stream(machines)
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


def _count(health: Health, counts: defaultdict[Gauge, Counter[str]]) -> None:
    counts[Gauge.STREAMS][state_name(health.state)] += 1
    for code in {warning.code for _, _, entry in health.warners for warning in entry.warnings}:
        counts[Gauge.STREAM_WARNINGS][code] += 1
    if health.entry is None:
        return
    media, processing = health.entry.media, health.entry.processing
    video = media.video
    for codec in {track.codec for track in media.audio}:
        counts[Gauge.AUDIO_CODECS][codec] += 1
    for gauge, value in (
        (Gauge.VIDEO_CODECS, video.codec),
        (Gauge.VIDEO_HEIGHTS, _class_of(video.height, _HEIGHTS)),
        (Gauge.FRAME_RATES, _class_of(video.fps, _FRAME_RATES)),
        (Gauge.KEYFRAME_INTERVALS, _class_of(video.keyframe_interval_seconds, _KEYFRAME_SECONDS)),
        (Gauge.PROCESSED_STREAMS, "remux" if processing.remuxed else ""),
        (Gauge.PROCESSED_STREAMS, "audio_conversion" if processing.converted_audio_tracks else ""),
    ):
        if value:
            counts[gauge][value] += 1


def _class_of(figure: float, classes: tuple[int, ...]) -> str:
    """Return the lowest class that holds the figure, or "" if the figure is not known."""
    if figure:
        for most in classes:
            if figure <= most * _TOLERANCE:
                return str(most)
    return "+Inf" if figure else ""
