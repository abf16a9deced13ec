"""The tokens that one process knows, by their hashes. Checking one takes a hash and a look-up."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, timedelta
from typing import TYPE_CHECKING, Any

import grpc

from headend.access.rules import ANONYMOUS, CUT_OFF, TRUSTED, Caller
from headend.rpc.refusal import RefusalError, unavailable
from headend.rpc.tokens import TokenRole, digest, is_jwt, token_id
from headend.v1 import token_pb2
from headend.v1.events_pb2 import TokenRecord

if TYPE_CHECKING:
    from headend.access.oidc.verifier import Verifier

BOOTSTRAP_ID = "bootstrap"
REVOCATION_TIMEOUT = timedelta(minutes=15)

TOKEN_ROLE_TO_PROTO = {role: token_pb2.TokenRole.Value(f"TOKEN_ROLE_{role.name}") for role in TokenRole}
TOKEN_ROLE_FROM_PROTO = {number: role for role, number in TOKEN_ROLE_TO_PROTO.items()}


class Keyring:
    """Identifies callers by their tokens. Without an admin token, no token is required and every caller is trusted."""

    def __init__(self, admin_token: str = "", *, revocation_timeout: timedelta = REVOCATION_TIMEOUT) -> None:
        self._timeout_seconds = revocation_timeout.total_seconds()
        self._confirmed = time.monotonic()
        self.required = bool(admin_token)
        # Whoever feeds it says whether there may be tokens of which it has not heard.
        self.is_current: Callable[[], bool] = lambda: False
        self.loaded = not self.required  # it has been given all tokens at least once
        self._bootstrap = {digest(admin_token): Caller(TokenRole.ADMIN, BOOTSTRAP_ID)} if admin_token else {}
        self._callers = dict(self._bootstrap)
        self.oidc: Verifier | None = None  # for the tokens of a sign-in provider
        self._digests: dict[str, bytes] = {}
        self._open_calls: dict[Callable[[RefusalError], None], Caller] = {}

    def identify(self, authorization: str) -> Caller:
        """Return the caller for the value of an `authorization` header, which is empty if there is none."""
        if not self.required:
            return TRUSTED
        if not authorization:
            return ANONYMOUS
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise RefusalError(grpc.StatusCode.UNAUTHENTICATED, "write the token as `authorization: Bearer TOKEN`")
        if caller := self._callers.get(digest(token.strip())):
            if caller.expire_time and caller.expire_time.timestamp() <= time.time():
                raise _expired(caller)
            return replace(caller, cut_off=True) if self.cut_off and self._needs_revocations(caller) else caller
        if self.oidc and is_jwt(token.strip()):
            return self.oidc.identify(token.strip())
        if not self.is_current():
            raise unavailable("this server cannot check the token yet: it is starting or cut off")
        hint = "; for a sign-in provider's tokens, this server needs --oidc" if is_jwt(token.strip()) else ""
        raise RefusalError(grpc.StatusCode.UNAUTHENTICATED, f"the token is unknown, or was revoked{hint}")

    async def prepare(self, authorization: str) -> None:
        """Wait briefly for the sign-in provider's key, if `identify` would lack it."""
        if self.oidc:
            await self.oidc.wait_for_key(authorization.partition(" ")[2].strip())

    @property
    def cut_off(self) -> bool:
        """Whether it has gone unconfirmed for so long that people's tokens are no longer accepted."""
        return self.required and time.monotonic() - self._confirmed > self._timeout_seconds

    def confirm(self) -> None:
        """Note that it knows of every revocation up to now."""
        self._confirmed = time.monotonic()

    def end_calls_if_cut_off(self) -> None:
        if self.cut_off:
            self._end_calls(self._needs_revocations, unavailable(CUT_OFF))

    def _needs_revocations(self, caller: Caller) -> bool:
        """Video must go on, so streamers are let in. No revocation can concern a token that inventory never made."""
        return caller.role is not TokenRole.STREAMER and caller.token_id in self._digests

    def _end_calls(self, whose: Callable[[Caller], bool], why: RefusalError) -> None:
        for end in [end for end, caller in self._open_calls.items() if whose(caller)]:
            self._end_call(end, why)

    def _end_call(self, end: Callable[[RefusalError], None], why: RefusalError) -> None:
        if self._open_calls.pop(end, None):
            end(why)

    def caller_of(self, context: Any) -> Caller:
        """Return the caller of a gRPC call."""
        if self.required:
            for key, value in context.invocation_metadata() or ():
                if key == "authorization":
                    return self.identify(value)
        return self.identify("")

    def learn(self, records: Iterable[tuple[str, TokenRecord | None]], *, whole: bool) -> None:
        """Take in tokens by id, with None for a revoked one, and end the open calls of those.

        With `whole`, every token that is not listed is revoked too.
        """
        changes = dict(records)
        if whole:
            changes = dict.fromkeys(self._digests) | changes
            self.loaded = True
        revoked = set()
        for name, record in changes.items():
            hashed = b"" if record is None else record.sha256 or record.limited_sha256
            if record is not None and token_id(hashed) != name:
                continue  # damage that happens to parse is no revocation
            if (old := self._digests.pop(name, None)) is not None:
                self._callers.pop(old, None)
                revoked.add(name)
            if record is not None and record.token.role in TOKEN_ROLE_FROM_PROTO:
                self._digests[name] = hashed
                self._callers[hashed] = replace(caller_from(record.token), token_id=name)
                revoked.discard(name)
        self._callers |= self._bootstrap
        if revoked:
            why = RefusalError(grpc.StatusCode.UNAUTHENTICATED, "the token was revoked")
            self._end_calls(lambda caller: caller.token_id in revoked, why)

    @contextmanager
    def on_revocation(self, caller: Caller, end: Callable[[RefusalError], None]) -> Iterator[None]:
        """Call `end`, once, if the caller's token is revoked, expires or is cut off during the block.

        Enter it with no `await` since `identify`.
        """
        self._open_calls[end] = caller
        expiry = None
        if caller.expire_time:
            left = caller.expire_time.timestamp() - time.time()
            expiry = asyncio.get_running_loop().call_later(left, self._end_call, end, _expired(caller))
        try:
            yield
        finally:
            self._open_calls.pop(end, None)
            if expiry:
                expiry.cancel()


def _expired(caller: Caller) -> RefusalError:
    return RefusalError(
        grpc.StatusCode.UNAUTHENTICATED, f"the token expired at {caller.expire_time:%Y-%m-%dT%H:%M:%SZ}"
    )


def token_of(caller: Caller) -> token_pb2.Token:
    """Describe a caller as the API's `Token`."""
    role = TOKEN_ROLE_TO_PROTO[caller.role] if caller.role else token_pb2.TOKEN_ROLE_UNSPECIFIED
    token = token_pb2.Token(id=caller.token_id, role=role, streamer=caller.streamer, pending=caller.pending)
    token.note = caller.name
    token.streams.extend(caller.streams)
    if caller.expire_time:
        token.expire_time.FromDatetime(caller.expire_time)
    return token


def caller_from(token: token_pb2.Token) -> Caller:
    """The reverse of `token_of`. A role that this version does not know may do nothing."""
    return Caller(
        TOKEN_ROLE_FROM_PROTO.get(token.role),
        token.id,
        token.streamer,
        token.pending,
        name=token.note,
        streams=tuple(token.streams),
        expire_time=token.expire_time.ToDatetime(UTC) if token.HasField("expire_time") else None,
    )
