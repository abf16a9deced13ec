"""A machine's recordings, deleted by the agent's own rules, and a second statement of what must be kept."""

from collections import defaultdict
from datetime import timedelta

from headend.agent.archive.cleanup import instruction_of
from headend.agent.archive.retention import cutoff
from headend.events.topics import STREAM_PREFIX
from headend.v1.events_pb2 import StreamRecord
from headend.v1.hold_pb2 import Hold
from tests.simulation.clock import EPOCH

KEPT = "no second is deleted that settings, grace or a hold protect"
GRACE = timedelta(seconds=4)
RETENTIONS = tuple(timedelta(days=days) for days in (30, 3, 10))
_DAY, _MICROS = 86_400, 10**6
# A run lasts seconds, so a machine that records is taken to have recorded at these times too.
_SEGMENTS = tuple(int(EPOCH) - days * _DAY for days in (1, 5, 20, 40, 50))
_SEGMENT_SECONDS = 600
# Placed with the first write.
HOLD = Hold(
    id="h1", stream="cam-1", start_time={"seconds": _SEGMENTS[-1] + 100}, end_time={"seconds": _SEGMENTS[-1] + 101}
)


class Footage:
    """One machine's segments. `skew` is the error of its wall clock, in seconds."""

    def __init__(self, clock, components, skew, on_delete):
        self._clock, self._components, self._skew, self._on_delete = clock, components, skew, on_delete
        self._segments = {}
        self._ageing = self._heard = None

    def boot(self):
        self._ageing, self._heard = self._components.ageing_clock(0, self._monotonic()), None

    def record(self, name):
        self._segments[name] = list(_SEGMENTS)

    def delete_what_is_due(self, config, server_time):
        monotonic = self._monotonic()
        if server_time and server_time[0] != self._heard:
            self._heard = server_time[0]
            self._ageing.check(self._heard, monotonic)
        if (now := self._ageing.now(monotonic + self._skew * _MICROS, monotonic)) is None:
            return
        for name, starts in self._segments.items():
            if name not in config.streams:
                continue
            instruction = instruction_of(config.streams[name])
            if (before := cutoff(instruction, now, current=True)) is not None:
                for start in list(starts):
                    end = start + _SEGMENT_SECONDS
                    if self._components.may_go(instruction, start * _MICROS, end * _MICROS, before):
                        starts.remove(start)
                        self._on_delete(name, start, end, config.revision)

    def _monotonic(self):
        return int(self._clock.time() * _MICROS)


class Protection:
    """Judges each deletion by the true time and the operator's settings alone."""

    def __init__(self, clock):
        self._clock = clock
        self._edits = defaultdict(list)  # by stream: the revision, the time, and the retention or why it has none

    def commit(self, revision, records):
        for key, value in records.items():
            if key.startswith(STREAM_PREFIX) and value:
                record, edits = StreamRecord.FromString(value), self._edits[key.removeprefix(STREAM_PREFIX)]
                state = record.stream.dvr.retention.seconds or ("deleted" if record.HasField("delete_time") else "off")
                if not edits or edits[-1][2] != state:
                    edits.append((revision, self._clock.time(), state))

    def judge(self, name, start, end, revisions):
        """`revisions` are those whose settings the machine's config may show. It cannot know of later ones."""
        self._clock.counts["segments deleted"] += 1
        if name == HOLD.stream and start < HOLD.end_time.seconds and HOLD.start_time.seconds <= end:
            self._clock.fail(KEPT, f"a segment of {name} that is on hold was deleted")
        elif all(self._protects(name, end, revision) for revision in revisions):
            self._clock.fail(KEPT, f"a segment of {name} was deleted at {(self._clock.time() - end) / _DAY:.0f} days")

    def _protects(self, name, end, revision):
        now, edits = self._clock.time(), [edit[1:] for edit in self._edits[name] if edit[0] <= revision]
        recent = now - GRACE.total_seconds() + 0.001
        if isinstance(edits[-1][1], str) and edits[-1][0] > recent:
            return True
        replaced = [time for time, _ in edits[1:]] + [now]
        return any(
            isinstance(state, int) and until > recent and now - end < state
            for (_, state), until in zip(edits, replaced, strict=True)
        )
