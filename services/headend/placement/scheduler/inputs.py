"""The cluster as inventory last told it, and what has changed since it was last planned.

A record that cannot be read, or makes no sense, leaves the earlier value in force. Where there is none, the name is
noted as unreadable, which is not the same as deleted.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from google.protobuf.message import DecodeError

from headend.events.commits import Commit
from headend.events.topics import STREAM_PREFIX, STREAMER_PREFIX
from headend.events.validation import parse_record
from headend.model.stream import Stream
from headend.model.streamer import Connection, Status, Streamer
from headend.model.validation import valid_status
from headend.model.values import value_class
from headend.placement.scheduler.measurements import processing_cost
from headend.placement.scheduler.reports import Reports
from headend.placement.scheduler.stream_records import SimilarStreams, read_stream
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.layout_pb2 import ROLE_INGEST
from headend.wire.health import has_video
from headend.wire.streamers import CONNECTION_FROM_PROTO, checked_streamer, status_from_proto

log = logging.getLogger(__name__)

_FEW_RECORDS = 8  # too few for shared settings to pay


@value_class
class Machine:
    """A streamer's settings together with what it last reported."""

    streamer: Streamer
    status: Status
    bitrates: Mapping[str, int] = field(default_factory=dict)  # of the streams that it says it ingests live
    create_time: float | None = None
    report_time: float | None = None
    reports: Reports | None = None  # None if it has never said what it runs
    processing: Mapping[str, int] = field(default_factory=dict)  # the `processing_cost` of the ingests that give one
    config_error: str = ""
    connection_change_time: float = 0.0
    disk_faults: tuple[int, ...] = ()  # one for each disk that is not recorded to
    silence_start_time: float = 0.0  # while its signal is lost

    @property
    def online(self) -> bool:
        return self.status.connection is Connection.ONLINE


@dataclass(slots=True)
class Edits:
    """The names that changed, each with the value that it had at the last plan."""

    streams: dict[str, Stream | None] = field(default_factory=dict)
    machines: dict[str, Machine | None] = field(default_factory=dict)


class Inputs:
    """Holds the streams and streamers read from inventory's topic, and the edits since the last plan."""

    def __init__(self) -> None:
        self.streams: dict[str, Stream] = {}
        self.machines: dict[str, Machine] = {}
        self.renamed: dict[str, str] = {}  # the present name, by former name
        self.unreadable_streams: set[str] = set()
        self.unreadable_machines: set[str] = set()
        self.edits = Edits()

    def read(self, commit: Commit) -> list[str]:
        """Take in a commit, and return the names of the machines that it changed."""
        machines, streams, edited = [], self.streams, self.edits.streams
        similar, skip = SimilarStreams().read, len(STREAM_PREFIX)
        are_many = len(commit.values) > _FEW_RECORDS
        for key, value in commit.values.items():
            if key.startswith(STREAM_PREFIX):
                name = key[skip:]
                stream = similar(name, value) if value and are_many else None
                if stream is None or name in self.renamed or name in self.unreadable_streams:
                    self._read_stream(name, value)
                else:
                    edited.setdefault(name, streams.get(name))
                    streams[name] = stream
            elif key.startswith(STREAMER_PREFIX) and self._read_machine(name := key[len(STREAMER_PREFIX) :], value):
                machines.append(name)
        return machines

    def existed(self, streamer: str, time: float) -> bool:
        """Whether a streamer of this name exists, and is the one that had the name at that time."""
        machine = self.machines.get(streamer)
        return (machine.create_time or 0.0) <= time if machine else streamer in self.unreadable_machines

    def deleted_machines(self, edits: Edits) -> list[str]:
        """Return the edited streamers that are gone, or were deleted and made again."""
        return [
            name
            for name, old in edits.machines.items()
            if old and (name not in self.machines or self.machines[name].create_time != old.create_time)
        ]

    def take_edits(self) -> Edits:
        edits, self.edits = self.edits, Edits()
        return edits

    def _read_stream(self, name: str, value: bytes | None) -> None:
        before = self.streams.get(name)
        try:
            stream, renamed_to = (None, "") if value is None else read_stream(name, value)
        except (DecodeError, ValueError):
            log.warning("cannot read the record of the stream %r: its layout stays as it is", name)
            if before is None:
                self.unreadable_streams.add(name)
            return
        self.unreadable_streams.discard(name)
        if renamed_to:
            self.renamed[name] = renamed_to
        elif self.renamed:
            self.renamed.pop(name, None)
        if stream is None:
            self.streams.pop(name, None)
        else:
            name = stream.name  # one copy of the text, not two
            self.streams[name] = stream
        self.edits.streams.setdefault(name, before)

    def _read_machine(self, name: str, value: bytes | None) -> bool:
        """Take in a streamer's record. Return False if it cannot be read."""
        before = self.machines.get(name)
        try:
            machine = None if value is None else _machine(name, value)
        except (DecodeError, ValueError):
            log.warning("cannot read the record of the streamer %r: its assignments stay as they are", name)
            if before is None:
                self.unreadable_machines.add(name)
            return False
        self.unreadable_machines.discard(name)
        if machine is None:
            self.machines.pop(name, None)
        else:
            self.machines[name] = machine
        self.edits.machines.setdefault(name, before)
        return True


def _machine(name: str, value: bytes) -> Machine:
    message = parse_record(StreamerRecord, name, value).streamer
    reported = message.status
    if reported.connection and reported.connection not in CONNECTION_FROM_PROTO:
        raise ValueError("not this streamer's state")
    status = status_from_proto(reported)
    valid_status(replace(status, archives=frozenset(), running=None))  # the numbers, without the long lists
    if status.running is None and not reported.HasField("load"):
        # Nothing was measured, so every role that it holds must count towards its projected load.
        status = replace(status, running={})
    ingests = [entry for entry in reported.streams.entries[:] if entry.role == ROLE_INGEST]
    return Machine(
        checked_streamer(message),
        status,
        {entry.name: entry.bitrate_kbps for entry in ingests if entry.bitrate_kbps > 0 and has_video(entry)},
        message.create_time.seconds + message.create_time.nanos / 1e9 if message.HasField("create_time") else None,
        reported.report_time.seconds + reported.report_time.nanos / 1e9 if reported.HasField("report_time") else None,
        Reports(reported.streams) if reported.HasField("streams") else None,
        {e.name: processing_cost(e.processing) for e in ingests if e.HasField("processing") and has_video(e)},
        reported.config_error,
        reported.connection_change_time.seconds,
        disk_faults=tuple(problem.fault for problem in reported.hardware.disk_problems),
        silence_start_time=reported.silence_start_time.seconds + reported.silence_start_time.nanos / 1e9,
    )
