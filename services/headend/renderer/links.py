"""Makes links, and checks a viewer's token as the stream's streamers will."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

import grpc

from headend.access.callers import TRUSTED, Caller
from headend.links import Link, Range, Refusal, Scope, SigningKey, key_id, link_refusal, live_refusal, sign
from headend.links.keys import ALGORITHM
from headend.links.ranges import checked_range
from headend.model.duration import format_duration
from headend.renderer.keys import Keys
from headend.rpc.refusal import RefusalError
from headend.rpc.tokens import TokenRole
from headend.v1.renderer_pb2 import CreateLinkRequest, CreateLinkResponse, GetLinkKeyResponse
from headend.v1.stream_pb2 import Stream

DEFAULT_LIFETIME = timedelta(hours=1)
MAX_LIFETIME = timedelta(days=3_650)
MAX_VIEWER_LIFETIME = timedelta(days=7)  # a link cannot be revoked, so this is how long it may outlast a revocation


def create_link(
    request: CreateLinkRequest, keys: Keys, web_url: str, now: datetime, maker: Caller = TRUSTED
) -> CreateLinkResponse:
    """Signs a link to a stream that exists, which ends no later than its maker's token. Raises RefusalError.

    Its addresses start with `web_url`.
    """
    seconds = request.lifetime.seconds if request.HasField("lifetime") else DEFAULT_LIFETIME.total_seconds()
    if not 1 <= seconds <= MAX_LIFETIME.total_seconds():
        raise _invalid(f"a link must last from 1s to {format_duration(MAX_LIFETIME)}")
    if maker.role is TokenRole.VIEWER:
        seconds = min(seconds, MAX_VIEWER_LIFETIME.total_seconds())
    expires = maker.no_later_than_expiry(datetime.fromtimestamp(round(now.timestamp() + seconds), UTC))
    link = Link(request.name, expires, _scope(request, now))
    token = sign(link, _key(keys))
    query = {}
    if isinstance(link.scope, Range) and link.scope.end:
        query = {"from": _text(link.scope.start), "to": _text(link.scope.end)}
    rest = f"{quote(request.name)}?{urlencode(query | {'token': token}, safe=':')}"
    response = CreateLinkResponse(token=token, play_url=f"{web_url}/play/{rest}", embed_url=f"{web_url}/embed/{rest}")
    response.expire_time.FromDatetime(expires)
    return response


def link_key(keys: Keys) -> GetLinkKeyResponse:
    key = _key(keys)
    return GetLinkKeyResponse(key_id=key_id(key.public), algorithm=ALGORITHM, private_key=key.pem())


def viewer_refusal(
    name: str, stream: Stream | None, keys: Keys, token: str, wanted: Scope | Range, now: datetime
) -> Refusal | None:
    """Returns why the token does not open what is wanted. A stream that does not exist is refused as a private one."""
    if stream is None or wanted is not Scope.LIVE or (stream.private and not keys.secret):
        return link_refusal(name, keys.link_keys, token, wanted, now)
    return live_refusal(name, keys.link_keys, keys.play_token(stream), token, now)


def _scope(request: CreateLinkRequest, now: datetime) -> Scope | Range:
    has_start, has_end = request.HasField("start_time"), request.HasField("end_time")
    if not (has_start or has_end):
        return Scope.ARCHIVE if request.archive else Scope.LIVE
    if request.archive:
        raise _invalid("a link opens all of the archive or one range of it, not both")
    if not (has_start and has_end):
        raise _invalid("the range of a link needs both a start and an end")
    if not all(0 <= time.seconds < 10**11 for time in (request.start_time, request.end_time)):
        raise _invalid("the range of a link must lie between the years 1970 and 5000")
    try:
        return checked_range(Range(request.start_time.ToDatetime(UTC), request.end_time.ToDatetime(UTC)), now)
    except ValueError as error:
        raise _invalid(str(error)) from None


def _key(keys: Keys) -> SigningKey:
    try:
        return keys.signing_key()
    except ValueError as error:
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"cannot sign links: {error}") from None


def _text(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _invalid(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.INVALID_ARGUMENT, message)
