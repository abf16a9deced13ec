"""Planted bugs, which prove that the simulation's checks can fail. Each is a faulty form of one component."""

from dataclasses import replace

from headend.agent.archive.clock import AgeingClock
from headend.events.topics import STREAM_PREFIX, STREAMER_PREFIX
from headend.inventory.heartbeats.liveness import Liveness
from headend.inventory.outbox.relay import Relay
from headend.placement.scheduler.scheduler import Scheduler
from headend.renderer.fleet import Fleet
from headend.renderer.inputs import EMPTY_LAYOUT
from headend.renderer.records import Records
from headend.serving.progress import Progress
from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from headend.v1.stream_pb2 import PREEMPTION_STOP
from tests.simulation.clock import EPOCH
from tests.simulation.log import Topic
from tests.simulation.network import Channel


class TopicWithoutFencing(Topic):
    def admits(self, writer):
        return True


class SchedulerThatForgetsItsLayouts(Scheduler):
    def __init__(self, stored, **options):
        if stored:
            others = {key: value for key, value in stored.values.items() if not key.startswith(STREAM_PREFIX)}
            stored = replace(stored, values=others)
        super().__init__(stored, **options)


class LivenessWithoutGrace(Liveness):
    """Counts a streamer's silence even while inventory itself was down or paused, by making up the missed sweeps."""

    _last_sweep = EPOCH - 60

    def note_missed_reports(self):
        pass

    def sweep(self, last_reports, now, **options):
        while self._last_sweep < now - 1:
            self._last_sweep += 1
            super().sweep((), self._last_sweep)
        self._last_sweep = now
        # In a small fleet, the guard against mass failure would hide the bug.
        return super().sweep(last_reports, now, **options | {"punctual": 100})


class ChannelThatDropsMinRevision(Channel):
    def WatchConfig(self, request, **options):
        request.min_revision = 0
        return super().WatchConfig(request, **options)


class ProgressThatNeverWaits(Progress):
    async def reach(self, min_revision):
        self.why_not = ""


class RelayThatSkipsToTheNewestWrite(Relay):
    def read_unpublished(self, sql):
        return list(super().read_unpublished(sql))[-1:]


class FleetThatMissesSettings(Fleet):
    """Ignores the new settings of a placed stream unless its layout changes in the same step."""

    def apply(self, step):
        settings = {key: value for key, value in step.settings.items() if key in step.layouts or not self._placed(key)}
        return super().apply(step if step.whole else replace(step, settings=settings))

    def _placed(self, key):
        found = key.startswith(STREAM_PREFIX) and self.stream(key.removeprefix(STREAM_PREFIX))
        return found and found[1] is not EMPTY_LAYOUT


class RecordsWithoutEarlierRetentions(Records):
    def parsed(self, name):
        if record := super().parsed(name):
            record.ClearField("earlier_retentions")
        return record


class FleetThatShortensRetentionAtOnce(Fleet):
    def __init__(self, archive_grace):
        super().__init__(archive_grace, RecordsWithoutEarlierRetentions)


class FleetThatTrustsTheLastReport(Fleet):
    def may_run_standbys(self, streamer):
        return False


class SchedulerWithoutHandovers(Scheduler):
    def __init__(self, stored, **options):
        super().__init__(stored, **options | {"handover_seconds": 0})


def scheduler_that_misreads(prefix, record_type, change):
    """Return a scheduler that applies `change` to each record under `prefix` before it reads it."""

    def misread(key, value):
        if not (value and key.startswith(prefix)):
            return value
        change(record := record_type.FromString(value))
        return record.SerializeToString()

    class MisreadingScheduler(Scheduler):
        def _read(self, commit, now):
            super()._read(replace(commit, values={k: misread(k, v) for k, v in commit.values.items()}), now)

    return MisreadingScheduler


SchedulerBlindToZones = scheduler_that_misreads(
    STREAMER_PREFIX, StreamerRecord, lambda record: record.streamer.ClearField("zone")
)
SchedulerBlindToDiskSizes = scheduler_that_misreads(
    STREAMER_PREFIX, StreamerRecord, lambda record: record.streamer.status.hardware.ClearField("archive_gb")
)
SchedulerThatLetsEveryStreamPreempt = scheduler_that_misreads(
    STREAM_PREFIX, StreamRecord, lambda record: setattr(record.stream, "preemption", PREEMPTION_STOP)
)


class ClockThatTrustsTheMachine(AgeingClock):
    def now(self, wall, monotonic):
        return wall


def may_go_though_on_hold(instruction, start, end, before):
    return end < before
