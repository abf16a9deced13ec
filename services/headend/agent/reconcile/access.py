"""Who may do what on this machine's MediaMTX. Whatever is not named here is refused."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from hmac import compare_digest
from urllib.parse import unquote, unquote_plus

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import input_path, stream_of
from headend.model.roles import VIEWER_ROLES
from headend.model.stream import PUBLISH_SOURCE


@dataclass(frozen=True, slots=True, repr=False)
class OwnKeys:
    """Made anew for each run of the agent. The transcoders' shows in the process list, so it opens little."""

    api: str
    transcoder: str


@dataclass(frozen=True, slots=True)
class Request:
    action: str
    path: str = ""
    password: str = field(default="", repr=False)
    bearer: str = field(default="", repr=False)
    query: str = field(default="", repr=False)

    def presents(self, key: str) -> bool:
        tokens = [pair.removeprefix("token=") for pair in self.query.split("&") if pair.startswith("token=")]
        # People write a space as '+', and also paste a key with a '+' in it as it is.
        offers = [self.password, self.bearer, *map(unquote, tokens), *map(unquote_plus, tokens)]
        return bool(key) and any(compare_digest(offer.encode(errors="replace"), key.encode()) for offer in offers)


class Visitor(Enum):
    AGENT = auto()
    PEER = auto()
    VIEWER = auto()
    ENCODER = auto()


def admitted(request: Request, duties: Mapping[str, DesiredStream], own: OwnKeys) -> Visitor | None:
    if request.action == "api":
        return Visitor.AGENT if request.presents(own.api) else None
    if (duty := duties.get(stream_of(request.path))) is None:
        return None
    inlet = duty.name if duty.transcode is None else input_path(duty.name)
    asked = (request.action, request.path)
    if duty.transcode is not None and asked in (("read", inlet), ("publish", duty.name)):
        return Visitor.AGENT if request.presents(own.transcoder) else None
    if asked == ("publish", inlet):
        return Visitor.ENCODER if PUBLISH_SOURCE in duty.sources and request.presents(duty.publish_key) else None
    if asked != ("read", duty.name):
        return None
    # Also on a backup: peers may ask it a moment before it learns that it is the ingest, and a refusal takes seconds.
    if request.presents(duty.peer_key):
        return Visitor.PEER
    if duty.role in VIEWER_ROLES and (not duty.play_token or request.presents(duty.play_token)):
        return Visitor.VIEWER
    return None
