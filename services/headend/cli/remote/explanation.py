"""Placement's explanation of a stream, and what the stream's holders report."""

from headend.cli.remote.client import ServiceClient
from headend.cli.remote.enum_names import enum_name
from headend.cli.remote.placement import list_assignments
from headend.cli.remote.stream_health import list_health
from headend.cli.remote.warnings import warning_of
from headend.cli.terminal.output import Row
from headend.serving.filters import literal
from headend.v1.explanation_pb2 import RoleExplanation, Verdict
from headend.v1.placement_pb2 import ExplainStreamRequest
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.wire.layout import REASON_FROM_PROTO, ROLE_FROM_PROTO


async def explain_stream(client: ServiceClient, stream: str, max_verdicts: int) -> Row:
    stub = PlacementServiceStub(client.channel)
    answer = await client.call(
        lambda: stub.ExplainStream(ExplainStreamRequest(stream=stream, max_verdicts=max_verdicts))
    )
    listing = await list_assignments(client, f"stream = {literal(stream)}")
    return {
        "stream": stream,
        "summary": answer.summary,
        "health": next(iter(await list_health(client, [stream])), None),  # an orphan has none
        "roles": list(map(_role, answer.roles)),
        "stages": listing.stages,
        "warnings": list(map(warning_of, answer.warnings)),
        "unreadable_archives": [
            {"streamer": each.streamer, "codes": list(each.codes), "message": each.message, "cure": each.cure}
            for each in answer.unreadable_archives
        ],
        "revision": answer.revision,
    }


def _role(message: RoleExplanation) -> Row:
    return {
        "role": enum_name(ROLE_FROM_PROTO, message.role),
        "holders": list(message.holders),
        "missing": message.missing,
        "summary": message.summary,
        "verdicts": list(map(_verdict, message.verdicts)),
        "omitted_verdicts": message.omitted_verdicts,
        "reasons": {enum_name(REASON_FROM_PROTO, count.reason): count.streamers for count in message.reasons},
    }


def _verdict(message: Verdict) -> Row:
    return {
        "streamer": message.streamer,
        "holds": message.holds,
        "reason": enum_name(REASON_FROM_PROTO, message.reason) if message.reason else None,
        "rank": message.rank or None,
        "detail": message.detail,
        "streams": message.streams,
        "stream_limit": message.stream_limit if message.HasField("stream_limit") else None,
        "network_kbps": message.network_kbps,
        "network_limit_kbps": message.network_limit_kbps if message.HasField("network_limit_kbps") else None,
        "cpu_percent": message.cpu_percent,
        "cpu_limit_percent": message.cpu_limit_percent,
        "dvr_percent": message.dvr_percent,
        "dvr_limit_percent": message.dvr_limit_percent,
        "preferences_met": message.preferences_met,
        "has_archive": message.has_archive,
        **({"zone": message.zone, "copies_in_zone": message.copies_in_zone} if message.zone else {}),
        **(
            {"predicted_dvr_percent": message.predicted_dvr_percent}
            if message.HasField("predicted_dvr_percent")
            else {}
        ),
    }
