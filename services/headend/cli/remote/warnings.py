"""Placement's warnings, as rows."""

from headend.cli.remote.enum_names import proto_enum_name
from headend.cli.terminal.output import Row
from headend.v1.explanation_pb2 import Warning as WarningMessage
from headend.v1.explanation_pb2 import WarningKind


def warning_of(message: WarningMessage) -> Row:
    kind = proto_enum_name(WarningKind.DESCRIPTOR, "WARNING_KIND", message.kind)
    return {"kind": kind, "stream": message.stream, "streamer": message.streamer, "message": message.message}
