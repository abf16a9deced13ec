"""Counts outages as they begin, and the streams and streamers that are in trouble now, for the metrics."""

from collections import Counter
from collections.abc import Iterator

from headend.events.alerts import TYPES, Kind
from headend.placement.alerts.observations import INTERRUPTED, disk_trouble, of_streams
from headend.placement.api.conditions import Answer, Cause
from headend.placement.health_feed import HealthFeed, StreamChange
from headend.telemetry.metrics import ALERTS, STREAM_OUTAGES, Gauge, Reading

_OF_VIDEO = Cause.UNPLACED, Cause.STREAMER_OFFLINE, Cause.STARTING, Cause.INGEST_FAILING
_OF_RECORDING = Cause.UNPLACED, Cause.STREAMER_OFFLINE, Cause.STARTING, Cause.NO_VIDEO, Cause.RECORDER_FAILING


def start_counting_alerts() -> None:
    """Create each series at 0, since Prometheus sees no increase in one that begins higher."""
    for name in TYPES:
        ALERTS.add(0, {"type": name})
    for cause in _OF_VIDEO:
        STREAM_OUTAGES.add(0, {"cause": INTERRUPTED if cause is Cause.STARTING else cause.value})


class TroubleCounts:
    """Keeps the counts up to date from the feed, with no debouncing."""

    def __init__(self, feed: HealthFeed) -> None:
        self._feed = feed
        self._down = Counter(dict.fromkeys(_OF_VIDEO, 0))
        self._not_recorded = Counter(dict.fromkeys(_OF_RECORDING, 0))
        feed.on_stream.append(self._count)

    def readings(self) -> Iterator[Reading]:
        if not self._feed.complete.is_set():
            return
        for gauge, counts in ((Gauge.STREAMS_DOWN, self._down), (Gauge.NOT_RECORDED, self._not_recorded)):
            yield from (Reading(gauge, count, {"cause": cause.value}) for cause, count in counts.items())
        online = (machine for machine in self._feed.view.machines.values() if machine.online)
        yield Reading(Gauge.DISKS_NEARLY_FULL, sum(disk_trouble(machine) is not None for machine in online))

    def _count(self, change: StreamChange) -> None:
        count = len(change.streams)
        for condition, step in ((change.before, -count), (change.condition, count)):
            if condition and condition.video.answer is Answer.NO:
                self._down[condition.video.cause] += step
            if condition and condition.recording.answer is Answer.NO:
                self._not_recorded[condition.recording.cause] += step
        if change.before and change.condition and change.condition.video.answer is Answer.NO:
            trouble = of_streams(change).troubles[Kind.STREAM, ""]
            if trouble.was_working:
                STREAM_OUTAGES.add(count, {"cause": trouble.cause})
