"""Who may do what on this machine's MediaMTX. Whatever is not named here is refused."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from hmac import compare_digest
from urllib.parse import unquote, unquote_plus

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import input_path, stream_of
from headend.links import Range, Refusal, Scope, link_refusal, live_refusal
from headend.links.tokens import NOT_SIGNED, OTHER_STREAM
from headend.model.roles import VIEWER_ROLES
from headend.model.stream import PUBLISH_SOURCE

_LINKS_TRIED = 4  # of one request, since each may cost a signature check
# Keys come with a stream. To tell a forged link from another stream's would therefore show which streams are here.
_NO_LINK_HERE = Refusal(
    403,
    "the link is not valid here: it is for another stream, is incomplete or was not signed with this cluster's key,"
    " or this streamer does not carry the stream",
)


@dataclass(frozen=True, slots=True, repr=False)
class FfmpegKey:
    """A key with which an ffmpeg may read one stream's input path and publish to its own."""

    stream: str
    secret: str


@dataclass(frozen=True, slots=True, repr=False)
class LocalKeys:
    """The keys with which the agent and each ffmpeg that is still connecting call MediaMTX."""

    api: str
    ffmpeg: set[FfmpegKey] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class Request:
    """What a client asks of MediaMTX, and the credentials that it sent."""

    action: str
    path: str = ""
    password: str = field(default="", repr=False)
    bearer: str = field(default="", repr=False)
    query: str = field(default="", repr=False)
    protocol: str = ""
    address: str = ""  # the client's IP address
    player: int | None = None  # what stands for an HLS player, when it asks for a list of segments
    secrets: tuple[str, ...] = field(init=False, repr=False)  # its `token` parameters, bearer token and password

    def __post_init__(self) -> None:
        tokens = [pair.removeprefix("token=") for pair in self.query.split("&") if pair.startswith("token=")]
        # People write a space as '+', and also paste a key with a '+' in it as it is.
        sent = dict.fromkeys([*map(unquote, tokens), *map(unquote_plus, tokens), self.bearer, self.password])
        object.__setattr__(self, "secrets", tuple(filter(None, sent)))

    def presents(self, key: str) -> bool:
        """Return whether the client sent `key` as its password, bearer token or `token` parameter."""
        return any(compare_digest(secret.encode(errors="replace"), key.encode()) for secret in self.secrets)


class ClientKind(Enum):
    """Who an authorized client is."""

    AGENT = auto()
    PEER = auto()
    VIEWER = auto()
    ENCODER = auto()


def authorize(
    request: Request, streams: Mapping[str, DesiredStream], keys: LocalKeys, now: datetime
) -> ClientKind | None:
    """Return what kind of client makes the request, or None if it is refused."""
    if request.action == "api":
        return ClientKind.AGENT if request.presents(keys.api) else None
    if request.action == "read" and request.presents(keys.api):  # a sample of the video, which is no viewer
        return ClientKind.AGENT
    if (desired := streams.get(stream_of(request.path))) is None:
        return None
    private = input_path(desired.name)
    asked = (request.action, request.path)
    by_ffmpeg = FfmpegKey(desired.name, request.password) in keys.ffmpeg
    if by_ffmpeg and asked in (("read", private), ("publish", desired.name)):
        return ClientKind.AGENT
    if asked == ("publish", private) or (asked == ("publish", desired.name) and desired.transcode is None):
        has_key = any(map(request.presents, (desired.publish_key, *desired.other_publish_keys)))
        return ClientKind.ENCODER if PUBLISH_SOURCE in desired.sources and has_key else None
    if asked != ("read", desired.name):
        return None
    # Also on a backup: peers may ask it a moment before it learns that it is the ingest, and a refusal takes seconds.
    if request.presents(desired.peer_key):
        return ClientKind.PEER
    if desired.role not in VIEWER_ROLES:
        return None
    if not desired.play_token or request.presents(desired.play_token):
        return ClientKind.VIEWER
    linked = any(viewer_refusal(desired, token, Scope.LIVE, now) is None for token in request.secrets[:_LINKS_TRIED])
    return ClientKind.VIEWER if linked else None


def why_refused(request: Request, streams: Mapping[str, DesiredStream], now: datetime) -> Refusal:
    """Return what to tell a viewer of live video whom `authorize` has refused."""
    token, stream = next(iter(request.secrets), ""), streams.get(stream_of(request.path))
    return viewer_refusal(stream, token, Scope.LIVE, now) or Refusal(403, "this streamer has no live video there")


def viewer_refusal(stream: DesiredStream | None, token: str, wanted: Scope | Range, now: datetime) -> Refusal | None:
    """Return why `token`, which may be empty, does not open what a viewer wants of a stream, or None if it does.

    `stream` is None if this machine does not carry it, and the answer is then what a stranger gets for a private one.
    """
    if stream is None:
        refusal = link_refusal("", (), token, wanted, now)
    # Only the roles that serve live video are told the play token, so the others cannot know that a stream is open.
    elif wanted is Scope.LIVE and stream.role in VIEWER_ROLES:
        refusal = live_refusal(stream.name, stream.link_keys, stream.play_token, token, now)
    else:
        refusal = link_refusal(stream.name, stream.link_keys, token, wanted, now)
    return _NO_LINK_HERE if refusal and refusal.message in (NOT_SIGNED, OTHER_STREAM) else refusal
