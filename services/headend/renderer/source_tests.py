"""Chooses the streamer that tests an unsaved source, and seals the source in a ticket that it alone can redeem.

Any replica can open a ticket, so nothing is stored. Its key is not that of links, which portals hold too.
`cryptography` is imported at the first ticket, since its OpenSSL takes some megabytes.
"""

import secrets
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from typing import TYPE_CHECKING

import grpc

from headend.model.errors import InvalidError
from headend.model.labels import labels_fit, parse_labels, preferences_met
from headend.model.stream import PUBLISH_SOURCE, Stream
from headend.model.streamer import Kind
from headend.model.urls import redacted_referer, redacted_source
from headend.renderer.inputs import Layout, Machine
from headend.renderer.keys import signature
from headend.rpc.refusal import RefusalError, bad_request, invalid
from headend.v1 import stream_pb2
from headend.v1.renderer_pb2 import CreateSourceTestRequest, CreateSourceTestResponse, OpenSourceTestResponse
from headend.wire.streams import checked_stream, source_options_to_proto

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

TICKET_SECONDS = 60


def create_source_test(
    request: CreateSourceTestRequest,
    stored: tuple[stream_pb2.Stream, Layout] | None,
    machines: Mapping[str, Machine],
    secret: bytes,
    now: float,
) -> CreateSourceTestResponse:
    """Returns who is to test a source, and its ticket. `stored` is the stream being edited. Raises RefusalError."""
    stream = _checked(request, stored[0] if stored else stream_pb2.Stream())
    streamer = _tester(stream, machines, stored[1].ingest if stored else "")
    sealed = OpenSourceTestResponse(
        id=secrets.token_hex(8),
        source=stream.sources[0],
        source_options=source_options_to_proto(stream.source_options),
    )
    ticket = _cipher(secret, streamer).encrypt_at_time(sealed.SerializeToString(), int(now))
    url = machines[streamer].settings.address.archive_url
    return CreateSourceTestResponse(streamer=streamer, archive_url=url, ticket=ticket.decode())


def open_ticket(ticket: str, streamer: str, secret: bytes, now: float) -> OpenSourceTestResponse:
    """Returns what a streamer is to test. Raises RefusalError."""
    from cryptography.fernet import InvalidToken

    try:
        sealed = _cipher(secret, streamer).decrypt_at_time(ticket.encode(), TICKET_SECONDS, int(now))
    except InvalidToken:
        raise invalid("ticket", "has expired, or was not made for this streamer") from None
    return OpenSourceTestResponse.FromString(sealed)


def _checked(request: CreateSourceTestRequest, stored: stream_pb2.Stream) -> Stream:
    """Validates the source as a save would. A form shows stored values without their secrets, which are put back."""
    source, options = request.source.strip(), request.source_options
    if not source:
        raise invalid("source", "is missing")
    matches = {each for each in stored.sources if redacted_source(each) == source}
    if len(matches) > 1 and source not in matches:
        raise invalid("source", "stands for several of the stream's sources: type it in full")
    message = stream_pb2.Stream(
        name="test",
        namespace=request.namespace,
        labels=request.labels,
        sources=matches if len(matches) == 1 else [source],
        source_options=options,
    )
    if options.referer and options.referer == redacted_referer(stored.source_options.referer):
        message.source_options.referer = stored.source_options.referer
    try:
        stream = checked_stream(message, stored.sources)
    except InvalidError as error:
        first = error.violations[0]
        raise invalid("source", first.message) if first.field == "sources[0]" else bad_request([first]) from None
    if stream.sources[0] == PUBLISH_SOURCE:
        raise invalid("source", f"{PUBLISH_SOURCE} waits for an encoder, so it cannot be tested before it is saved")
    return stream


def _tester(stream: Stream, machines: Mapping[str, Machine], ingest: str) -> str:
    """Returns a streamer that could ingest the stream. The one that does comes first: it is known to reach cameras."""
    labels = parse_labels(stream.labels)
    fitting = {
        name: machine
        for name, machine in machines.items()
        if (machine.streamer.kind, machine.streamer.namespace) == (Kind.STREAMER, stream.namespace)
        and machine.streamer.approved
        and labels_fit(labels, parse_labels(machine.labels))
    }
    online = [name for name, machine in fitting.items() if machine.online]
    able = [name for name in online if fitting[name].view.view]

    def rank(name: str) -> tuple[bool, bool, int, str]:
        streamer = fitting[name].streamer
        preferences = preferences_met(labels, parse_labels(streamer.labels))
        return name != ingest, streamer.cordoned or streamer.draining, -preferences, name

    if able:
        return min(able, key=rank)
    if online:
        why = f"the streamers that fit this stream, such as {min(online)}, run an agent that is too old: upgrade it"
    elif fitting:
        why = f"no streamer that fits this stream, such as {min(fitting)}, is online"
    else:
        why = "no approved streamer fits this stream's namespace and labels"
    raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"the source cannot be tested: {why}")


def _cipher(secret: bytes, streamer: str) -> "Fernet":
    from cryptography.fernet import Fernet

    if not secret:
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, "cannot test sources: the cluster has no secret")
    return Fernet(urlsafe_b64encode(signature(secret, b"source test " + streamer.encode())))
