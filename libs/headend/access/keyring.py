"""The tokens that one process knows, by their hashes. Checking one takes a hash and a look-up."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC
from typing import Any

import grpc

from headend.access.rules import ANONYMOUS, TRUSTED, Caller
from headend.rpc.refusal import RefusalError, unavailable
from headend.rpc.tokens import TokenRole, digest, token_id
from headend.v1 import token_pb2
from headend.v1.events_pb2 import TokenRecord

BOOTSTRAP_ID = "bootstrap"

TOKEN_ROLE_TO_PROTO = {role: token_pb2.TokenRole.Value(f"TOKEN_ROLE_{role.name}") for role in TokenRole}
TOKEN_ROLE_FROM_PROTO = {number: role for role, number in TOKEN_ROLE_TO_PROTO.items()}


class Keyring:
    """Identifies callers by their tokens. Without an admin token, no token is required and every caller is trusted."""

    def __init__(self, admin_token: str = "") -> None:
        self.required = bool(admin_token)
        # Whoever feeds it says whether there may be tokens of which it has not heard.
        self.is_current: Callable[[], bool] = lambda: False
        self.loaded = not self.required  # it has been given all tokens at least once
        self._bootstrap = {digest(admin_token): Caller(TokenRole.ADMIN, BOOTSTRAP_ID)} if admin_token else {}
        self._callers = dict(self._bootstrap)
        self._digests: dict[str, bytes] = {}
        self._open_calls: dict[Callable[[], None], str] = {}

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
            return caller
        if not self.is_current():
            raise unavailable("this server cannot check the token yet: it is starting or cut off")
        raise RefusalError(grpc.StatusCode.UNAUTHENTICATED, "the token is unknown, or was revoked")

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
            if record is not None and token_id(record.sha256) != name:
                continue  # damage that happens to parse is no revocation
            if (old := self._digests.pop(name, None)) is not None:
                self._callers.pop(old, None)
                revoked.add(name)
            if record is not None and record.token.role in TOKEN_ROLE_FROM_PROTO:
                self._digests[name] = record.sha256
                self._callers[record.sha256] = replace(caller_from(record.token), token_id=name)
                revoked.discard(name)
        self._callers |= self._bootstrap
        if revoked:
            for end in [end for end, name in self._open_calls.items() if name in revoked]:
                end()

    @contextmanager
    def on_revocation(self, caller: Caller, end: Callable[[], None]) -> Iterator[None]:
        """Call `end` if the caller's token is revoked during the block. Enter it with no `await` since `identify`."""
        self._open_calls[end] = caller.token_id
        try:
            yield
        finally:
            del self._open_calls[end]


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
