"""Every metric. The series do not grow with the fleet: only those of viewers have users' names, and they are capped.

Counters and histograms are told of events. Gauges are read from the services, and only when someone is looking.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

from opentelemetry.metrics import CallbackOptions, Observation, get_meter

log = logging.getLogger(__name__)

MEASURE_SECONDS = 2.0

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_meter = get_meter("headend")

MOVES = _meter.create_counter("headend.moves", description="Counted roles that went to another streamer.")
RPC_ERRORS = _meter.create_counter("headend.rpc.errors", description="Calls that were refused or failed.")
OPERATIONS = _meter.create_counter("headend.operations", description="Operations that a worker has ended.")
ALERTS = _meter.create_counter("headend.alerts", description="Streams, streamers and demands that alerts have named.")
STREAM_OUTAGES = _meter.create_counter("headend.stream_outages", description="Times that a stream lost its video.")
DELETED_SEGMENTS = _meter.create_counter("headend.deleted_segments", description="Segments that agents deleted.")
DELETED_BYTES = _meter.create_counter(
    "headend.deleted_bytes", description="The size of the segments that agents deleted."
)
DELIVERY = _meter.create_histogram(
    "headend.delivery",
    "s",
    "From a write until a streamer is sent its config.",
    explicit_bucket_boundaries_advisory=_BUCKETS,
)
PLAN = _meter.create_histogram(
    "headend.plan", "s", "Making a plan and storing it.", explicit_bucket_boundaries_advisory=_BUCKETS
)


class Gauge(Enum):
    """Every gauge, with its name and its description."""

    STREAMERS = "headend.streamers", "Streamers by the state of their connection."
    UNAPPROVED_STREAMERS = "headend.unapproved_streamers", "Streamers that wait for approval."
    SKEWED_CLOCKS = "headend.skewed_clocks", "Online streamers that delete nothing because their clock is off."
    REPORT_CALLS = "headend.report_calls", "Open calls on which streamers report to this inventory."
    BRAKE = "headend.brake", "1 while most of the fleet is silent, and failover is held back."
    OUTBOX_BACKLOG = "headend.outbox.backlog", "Writes that are stored and not yet published."
    UNMET_DEMANDS = "headend.unmet_demands", "Streams that call for a counted role and have no place for it."
    UNMET_REMNANTS = "headend.unmet_remnants", "Streams and orphans with an archive that cannot be served or cleaned."
    STREAMS = "headend.streams", "Streams by their state."
    STREAMS_DOWN = "headend.streams_down", "Streams that should have video and have none, by the cause."
    NOT_RECORDED = "headend.streams_not_recorded", "Streams that should be recorded and are not, by the cause."
    DISKS_NEARLY_FULL = "headend.disks_nearly_full", "Online streamers whose archive disks are nearly full."
    ALERT_BACKLOG = "headend.alert_backlog", "Alerts that wait for the webhook that is furthest behind."
    STREAM_WARNINGS = "headend.stream_warnings", "Streams that lose something although video flows, by the warning."
    VIDEO_CODECS = "headend.video_codecs", "Streams with video, by its codec."
    AUDIO_CODECS = "headend.audio_codecs", "Streams with video, by the codecs of their sound."
    VIDEO_HEIGHTS = "headend.video_heights", "Streams with video, by the class of its height in pixels."
    FRAME_RATES = "headend.frame_rates", "Streams with video, by the class of its frames per second."
    KEYFRAME_INTERVALS = "headend.keyframe_intervals", "Streams with video, by the class of seconds between keyframes."
    PROCESSED_STREAMS = "headend.processed_streams", "Streams that are remuxed, or whose sound is converted."
    VIEWERS = "headend.viewers", "Viewers of live video, on all online streamers."
    STREAM_VIEWERS = "headend.stream_viewers", "Viewers of each of the most watched streams."
    STREAMER_VIEWERS = "headend.streamer_viewers", "Viewers on each of the streamers that have the most."
    STANDBYS = "headend.standbys", "Streams that call for a standby, by whether it is ready and, if not, why."
    SHORT_OF_COPIES = "headend.streams_short_of_copies", "Streams with a copy that is missing, failing or incomplete."
    CONFIG_ERRORS = "headend.config_errors", "Online streamers that report a config that they cannot apply."
    ARCHIVES_FAILING = "headend.archives_failing", "Online streamers none of whose archive disks can be written."
    DISK_PROBLEMS = "headend.disk_problems", "Archive disks of online streamers that are not recorded to, by fault."
    LEADER = "headend.leader", "1 if this process is the topic's writer."
    CONSUMER_LAG = "headend.consumer.lag", "Revisions in the topic that the consumer has not yet acted on."
    OPEN_OPERATIONS = "headend.open_operations", "Operations that are queued, running or waiting."
    WATCHES = "headend.config_watches", "Open watches of streamers' configs."


class Reading(NamedTuple):
    """One gauge's current value, for one set of labels."""

    gauge: Gauge
    value: float
    labels: Mapping[str, str] | None = None


@runtime_checkable
class Measured(Protocol):
    """A service that gives values for gauges."""

    def readings(self) -> AsyncIterator[Reading]:
        """Yields the current values, with the slow ones last. A value that is not known is left out, never 0."""


_readings: Sequence[Reading] = ()  # replaced whole, because an exporter's thread reads it


async def measure(services: Iterable[object]) -> None:
    """Bring the gauges up to date. A database or a log that hangs costs only the readings that need it."""
    global _readings
    taken: list[Reading] = []

    async def take(service: Measured) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(MEASURE_SECONDS):
                    async for reading in service.readings():
                        taken.append(reading)
        except Exception:
            log.exception("cannot measure %s", type(service).__name__)

    await asyncio.gather(*(take(service) for service in services if isinstance(service, Measured)))
    _readings = taken


def _observe(gauge: Gauge, _options: CallbackOptions) -> list[Observation]:
    return [Observation(reading.value, reading.labels) for reading in _readings if reading.gauge is gauge]


for _gauge in Gauge:
    _meter.create_observable_gauge(_gauge.value[0], [partial(_observe, _gauge)], description=_gauge.value[1])
