"""Rebuilds lost layouts from what the streamers say they run, so that losing the log moves nothing.

Reports can claim a role twice: an offline machine's are old, and both ends of a handover run it. The claim that wins
is the one whose loss would be felt.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping

from google.protobuf.timestamp_pb2 import Timestamp

from headend.model.labels import labels_fit, parse_labels
from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES, REMNANT_ROLES, ROLES, SINGLE_ROLES
from headend.model.stream import Stream
from headend.model.streamer import Connection, Streamer, is_addressable
from headend.placement.scheduler.inputs import Inputs, Machine
from headend.placement.scheduler.reports import Report
from headend.v1.layout_pb2 import StreamLayout
from headend.wire.layout import ROLE_TO_PROTO

_MOST_RELIABLE_FIRST = (Connection.ONLINE, Connection.SIGNAL_LOST, Connection.OFFLINE)


def adopted_layouts(inputs: Inputs, only: Container[str] | None, time: Timestamp) -> dict[str, bytes]:
    """A layout for each stream, or for `only` these, of which some machine has a role. It holds no changes."""
    claims: defaultdict[str, dict[str, Report]] = defaultdict(dict)
    over_limit = set()
    for streamer, machine in inputs.machines.items():
        reports = dict(_claims(machine, inputs.streams))
        limit = machine.streamer.limits.streams
        if limit is not None and sum(report.role in COUNTED_ROLES for report in reports.values()) > limit:
            over_limit.add(streamer)
        for name, report in reports.items():
            if only is None or name in only:
                claims[name][streamer] = report
    layouts = {}
    for name in sorted(claims):
        layout = StreamLayout(stream=name)
        for streamer, role in sorted(_winning_claims(name, claims[name], inputs, over_limit)):
            layout.assignments.add(stream=name, streamer=streamer, role=ROLE_TO_PROTO[role], assign_time=time)
        if layout.assignments:
            layouts[name] = layout.SerializeToString()
    return layouts


def _claims(machine: Machine, streams: Mapping[str, Stream]) -> Iterator[tuple[str, Report]]:
    """Yield each stream in which the machine says, or its archives imply, that it has a role."""
    reports = machine.reports.by_stream if machine.reports else {}
    yield from reports.items()
    if machine.status.connection is Connection.SIGNAL_LOST:
        # A report may leave out idle remnant roles, and the planner gives a frozen machine none back.
        for name in machine.status.archives - reports.keys():
            stream, streamer = streams.get(name), machine.streamer
            due = stream and stream.dvr and not stream.disabled and _fits(stream, streamer)
            serves = due and is_addressable(streamer, machine.status)
            yield name, Report(Role.DVR_PARTS if serves else Role.DVR_CLEANUP)


def _winning_claims(
    name: str, claims: Mapping[str, Report], inputs: Inputs, over_limit: Container[str]
) -> Iterator[tuple[str, Role]]:
    """Yield the streamers that keep their claimed roles: for each role, the best claims that there is room for."""
    stream, machines = inputs.streams.get(name), inputs.machines
    room = dict.fromkeys(SINGLE_ROLES, 1)
    if stream is not None:
        room |= {role: ROLES[role].wanted(stream, True) for role in COUNTED_ROLES if role not in SINGLE_ROLES}
    elif name not in inputs.unreadable_streams:
        room = dict.fromkeys(ROLES.keys() - REMNANT_ROLES, 0)
    pullers = Counter(
        report.ingest for holder, report in claims.items() if report.has_video and machines[holder].online
    )

    def rank(holder: str) -> tuple[int, bool, int, bool, float, str]:
        machine = machines[holder]
        leaving = holder in over_limit or (stream is not None and not _fits(stream, machine.streamer))
        connection = _MOST_RELIABLE_FIRST.index(machine.status.connection)
        heard = 0.0 if machine.online else machine.report_time or 0.0
        return connection, not claims[holder].has_video, -pullers[holder], leaving, -heard, holder

    for holder in sorted(claims, key=rank):
        if (role := claims[holder].role) is not None and (left := room.get(role, len(claims))):
            room[role] = left - 1
            yield holder, role


def _fits(stream: Stream, streamer: Streamer) -> bool:
    labels = parse_labels(stream.labels), parse_labels(streamer.labels)
    return streamer.approved and stream.namespace == streamer.namespace and labels_fit(*labels)
