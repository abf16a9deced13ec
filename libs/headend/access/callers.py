"""Who makes a call, and the caller of the call that is being served."""

from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime

from headend.model.patterns import matches
from headend.rpc.tokens import TokenRole


@dataclass(frozen=True, slots=True)
class Caller:
    """Who makes a call, as its token says. The role is None for a caller with no token."""

    role: TokenRole | None
    token_id: str = ""  # empty without a token
    streamer: str = ""
    pending: bool = False
    name: str = ""  # for people to read: the token's note, or who has signed in
    streams: tuple[str, ...] = ()  # patterns of the names that a viewer may see
    expire_time: datetime | None = None
    cut_off: bool = False  # this process has heard of no revocations for too long, so the token may be revoked
    renewable: bool = False  # its token is a sign-in provider's, whose expiry only says when to fetch the next

    def may_see(self, stream: str) -> bool:
        """Tell whether the stream is within the caller's scope. A viewer without patterns sees nothing."""
        return self.role is not TokenRole.VIEWER or any(matches(pattern, stream) for pattern in self.streams)

    def no_later_than_expiry(self, time: datetime) -> datetime:
        """Cut the end of something that the caller hands out, such as a link, to the end of its own token.

        A token that is renewed every few minutes sets no such end: video would stop at each renewal.
        """
        return time if self.renewable else min(time, self.expire_time or time)


ANONYMOUS = Caller(None)
# Every caller of a server that has no tokens.
TRUSTED = Caller(TokenRole.ADMIN)

# Set for the handler of each RPC and web route, once its caller is admitted.
CURRENT_CALLER: ContextVar[Caller] = ContextVar("caller", default=ANONYMOUS)
