"""Whether a token opens what a viewer asks for. The web port and the streamers both decide it here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from hmac import compare_digest

from headend.links.ranges import Range, written
from headend.links.tokens import LinkError, Scope, verify


@dataclass(frozen=True, slots=True)
class Refusal:
    """Says why a viewer is turned away. The HTTP status is 401 for one who has no token, and otherwise 403."""

    status: int
    message: str


def link_refusal(
    stream: str, keys: Sequence[bytes], token: str, wanted: Scope | Range, now: datetime
) -> Refusal | None:
    """Returns why the token is no link to what is wanted, or None if it is one."""
    if not token:
        if wanted is Scope.LIVE:
            return Refusal(401, "watching this needs a link, as ?token=; an admin makes one with `headend link`")
        return Refusal(401, "the archive needs a link, as ?token=; an admin makes one with `headend link --archive`")
    try:
        link = verify(token, stream, keys, now)
    except LinkError as error:
        return Refusal(403, str(error))
    if link.opens(wanted):
        return None
    if isinstance(link.scope, Range) and link.scope.end:
        opened = f"the archive from {written(link.scope.start)} to {written(link.scope.end)}"
        return Refusal(403, f"the link opens only {opened}")
    return Refusal(403, "the link opens only live video; the archive needs one made with `headend link --archive`")


def live_refusal(stream: str, keys: Sequence[bytes], play_token: str, token: str, now: datetime) -> Refusal | None:
    """Returns why the token does not open live video. A stream with no play token is open, whatever is presented."""
    if not play_token or compare_digest(token.encode(errors="replace"), play_token.encode()):
        return None
    return link_refusal(stream, keys, token, Scope.LIVE, now)
