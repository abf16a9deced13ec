"""What a client of the web port may have of a stream, and which token goes on to the streamer.

Invariants: an API token is never passed on. What a stranger is told of a private stream depends only on the request,
so it is what the same request gets for a stream that does not exist.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hmac import compare_digest

import grpc

from headend.access.callers import ANONYMOUS, Caller
from headend.access.keyring import Keyring
from headend.access.rules import CUT_OFF, rule_for
from headend.links import Link, LinkError, Range, Refusal, Scope, sign, verify
from headend.renderer.keys import Keys
from headend.renderer.links import viewer_refusal
from headend.rpc.refusal import RefusalError
from headend.rpc.tokens import is_api_token
from headend.v1.clients_pb2 import ClientCredential
from headend.v1.stream_pb2 import Stream

_MAKERS_OF_LINKS = rule_for("/headend.v1.RendererService/CreateLink")
_REVOKED = Refusal(401, "the API token is unknown, or was revoked, or has expired")
_CUT_OFF = Refusal(503, CUT_OFF)
_NO_CERTIFICATE = Refusal(403, "an API token counts only with a client certificate; ask an admin for a link")


@dataclass(frozen=True, slots=True)
class Client:
    """Holds what one client has presented, at one moment."""

    keys: Keys
    now: datetime
    token: str = field(default="", repr=False)  # never an API token
    from_header: bool = False
    makes_links: bool = False  # its API token has a role that allows that
    api_refusal: Refusal | None = None  # why its API token opens nothing
    caller: Caller = ANONYMOUS  # whose API token it is

    def link_expiry(self, lifetime: timedelta) -> datetime:
        """Returns when a link that stands in for its API token ends, which is no later than that token."""
        return self.caller.no_later_than_expiry(self.now + lifetime).replace(microsecond=0)

    def refusal(self, name: str, stream: Stream | None, wanted: Scope | Range) -> Refusal | None:
        """Returns why the client may not have what is wanted, or None if it may."""
        if self.makes_links:
            return None if stream else Refusal(404, f"there is no stream named {name!r}")
        refusal = viewer_refusal(name, stream, self.keys, self.token, wanted, self.now)
        if stream is None or (refusal and stream.private):
            return (refusal if _looks_like_link(self.token) else None) or self._as_stranger(name, "a link")
        return refusal and (self.api_refusal or refusal)

    def push_refusal(self, name: str, stream: Stream | None) -> Refusal | None:
        """Returns why an encoder is not told where to push. The streamer checks the key of a stream that is public."""
        if stream is None or (stream.private and not self._may_push(stream)):
            return self._as_stranger(name, "its publish key")
        return None

    def link(self, name: str) -> Link | None:
        """Returns the link that the client has presented for the stream, if it is valid."""
        try:
            return verify(self.token, name, self.keys.link_keys, self.now)
        except LinkError:
            return None

    def passed_on(self, stream: Stream, wanted: Scope | Range, lifetime: timedelta) -> str:
        """Returns what the client is to present to a streamer. For an API token, that is a link to what is wanted."""
        if wanted is Scope.LIVE and is_open(stream) and (self.makes_links or self.from_header):
            return ""
        if not self.makes_links:
            return "" if self.from_header and self.refusal(stream.name, stream, wanted) else self.token
        scope = Scope.ARCHIVE if isinstance(wanted, Range) and wanted.end in (None, wanted.start) else wanted
        return sign(Link(stream.name, self.link_expiry(lifetime), scope), self.keys.signing_key())

    def passed_on_to_push(self, stream: Stream) -> str:
        return "" if self.from_header and not self._may_push(stream) else self.token

    def _may_push(self, stream: Stream) -> bool:
        accepted = [self.keys.publish_key(stream), *self.keys.other_publish_keys(stream)]
        return any(key and compare_digest(self.token.encode(), key.encode()) for key in accepted)

    def _as_stranger(self, name: str, needed: str) -> Refusal:
        if self.api_refusal is _CUT_OFF:
            return _CUT_OFF
        message = f"there is no stream named {name!r}, or it is private and needs {needed}, as ?token="
        if self.api_refusal:
            message += f"; {self.api_refusal.message}"
        elif needed == "a link":
            message += "; an admin makes one with `headend link`"
        return Refusal(404, message)


def identify(credential: ClientCredential, keyring: Keyring, keys: Keys, now: datetime) -> Client:
    """Tells an API token from one for streamers. Raises RefusalError while it is too early to know an API token.

    A server with tokens off trusts no request here, since any web page can have a browser follow a redirect.
    """
    text = credential.text
    if not (text and keyring.required):
        return Client(keys, now, "" if is_api_token(text) else text, credential.from_header)
    try:
        caller = keyring.identify(f"Bearer {text}")
    except RefusalError as error:
        signed_in = keyring.oidc is not None and keyring.oidc.names_provider(text)
        if not (signed_in or is_api_token(text)):
            return Client(keys, now, text, credential.from_header)
        if error.code is grpc.StatusCode.UNAVAILABLE:
            raise
        return Client(keys, now, api_refusal=Refusal(error.http_status(401), str(error)) if signed_in else _REVOKED)
    if credential.ignore_role:
        return Client(keys, now, api_refusal=_NO_CERTIFICATE)
    if caller.cut_off:
        return Client(keys, now, api_refusal=_CUT_OFF)
    if keys.secret and _MAKERS_OF_LINKS.allows(caller):
        return Client(keys, now, makes_links=True, caller=caller)
    why = f"this {caller.role} token opens only what is open to everyone; an admin makes a link with `headend link`"
    return Client(keys, now, api_refusal=Refusal(403, why))


def is_open(stream: Stream) -> bool:
    """Tells whether everyone may watch the stream live."""
    return not (stream.private or stream.play_token)


def _looks_like_link(token: str) -> bool:
    """Whoever holds a link is told what is wrong with it. That tells nothing of the stream."""
    return token.startswith("ey") and "." in token
