"""A streamer's settings and status, to and from protobuf. The etag and the times are the inventory's."""

from headend.model import bounds
from headend.model.errors import InvalidError
from headend.model.roles import COUNTED_ROLES
from headend.model.streamer import Connection, DiskFault, Kind, Limits, Status, Streamer
from headend.model.validation import valid_streamer
from headend.v1 import streamer_pb2
from headend.wire.enums import paired, unknown_value
from headend.wire.kept import stated
from headend.wire.layout import ROLE_TO_PROTO

KIND_TO_PROTO, KIND_FROM_PROTO = paired(Kind, streamer_pb2.Kind.Value, "KIND")
CONNECTION_TO_PROTO, CONNECTION_FROM_PROTO = paired(Connection, streamer_pb2.Connection.Value, "CONNECTION")
DISK_FAULT_TO_PROTO, DISK_FAULT_FROM_PROTO = paired(DiskFault, streamer_pb2.DiskFault.Value, "DISK_FAULT")

_STREAMER = Streamer(name="")
_NO_NAMES: frozenset[str] = frozenset()  # shared, since each empty set would take some 200 bytes
_COUNTED_FROM_PROTO = {ROLE_TO_PROTO[role]: role for role in COUNTED_ROLES}


def streamer_to_proto(streamer: Streamer) -> streamer_pb2.Streamer:
    """Writes every default out. An absent limit stays absent."""
    limits = streamer.limits
    return streamer_pb2.Streamer(
        name=streamer.name,
        kind=KIND_TO_PROTO[streamer.kind],
        namespace=streamer.namespace,
        labels=streamer.labels,
        approved=streamer.approved,
        cordoned=streamer.cordoned,
        draining=streamer.draining,
        private_url=streamer.private_url,
        public_url=streamer.public_url,
        zone=streamer.zone or None,  # so that other streamers keep their stored bytes
        limits=streamer_pb2.Limits(
            streams=limits.streams,
            network_kbps=limits.network_kbps,
            dvr_percent=limits.dvr_percent,
            cpu_percent=limits.cpu_percent,
        ),
    )


def streamer_to_apply(streamer: Streamer) -> streamer_pb2.Streamer:
    """Writes a streamer for an apply, which clears the zone only if it is there, empty."""
    return stated(streamer_to_proto(streamer))


def streamer_from_proto(message: streamer_pb2.Streamer) -> Streamer:
    """Reads a message that Headend wrote itself. Anyone else's goes through `checked_streamer`."""
    limits = message.limits
    return Streamer(
        name=message.name,
        kind=KIND_FROM_PROTO.get(message.kind, _STREAMER.kind),
        namespace=message.namespace,
        labels=tuple(message.labels),
        approved=message.approved if message.HasField("approved") else _STREAMER.approved,
        cordoned=message.cordoned,
        draining=message.draining,
        private_url=message.private_url,
        public_url=message.public_url,
        zone=message.zone,
        limits=Limits(
            streams=limits.streams if limits.HasField("streams") else None,
            network_kbps=limits.network_kbps if limits.HasField("network_kbps") else None,
            dvr_percent=limits.dvr_percent if limits.HasField("dvr_percent") else _STREAMER.limits.dvr_percent,
            cpu_percent=limits.cpu_percent if limits.HasField("cpu_percent") else _STREAMER.limits.cpu_percent,
        ),
    )


def checked_streamer(message: streamer_pb2.Streamer) -> Streamer:
    """Reads and validates a streamer. Raises InvalidError, whose fields are paths within the message."""
    streamer = streamer_from_proto(message)
    violations = unknown_value("kind", message.kind, KIND_FROM_PROTO)
    try:
        streamer = valid_streamer(streamer)
    except InvalidError as error:
        violations += error.violations
    if violations:
        raise InvalidError(violations[: bounds.MAX_REPORTED_VIOLATIONS])
    return streamer


def status_from_proto(message: streamer_pb2.StreamerStatus) -> Status:
    """Reads a status. A machine with no connection has never reported, so it is offline.

    `running` gets the counted roles that ran while the load was measured.
    """
    running = None
    if message.HasField("streams"):
        measured = (*message.streams.entries, *message.changed_since_load) if message.HasField("load") else ()
        roles = {entry.name: entry.role for entry in measured}
        running = {name: role for name, number in roles.items() if (role := _COUNTED_FROM_PROTO.get(number))}
    return Status(
        connection=CONNECTION_FROM_PROTO.get(message.connection, Connection.OFFLINE),
        gpus=message.hardware.gpus,
        archive_disks=message.hardware.archive_disks,
        cpu_percent=message.load.cpu_percent,
        network_kbps=message.load.network_kbps,
        dvr_percent=message.load.dvr_percent,
        archives=frozenset(message.archives.names) or _NO_NAMES,
        running=running,
        archive_failing=message.hardware.archive_failing,
        has_address=bool(message.endpoints.archive_url or message.endpoints.rtsp_url),
        archive_gb=message.hardware.archive_gb,
        knows_standby=message.hardware.knows_standby,
    )
