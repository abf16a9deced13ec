"""Tokens in storage, as hashes. A revoked one keeps its row, so that no join can bring it back."""

from collections.abc import Iterator

import grpc
from sqlalchemy import Connection, select

from headend.access.keyring import TOKEN_ROLE_FROM_PROTO, TOKEN_ROLE_TO_PROTO
from headend.events.topics import TOKEN_PREFIX
from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.store import AnyRow, Write
from headend.inventory.storage.tables import TOKEN
from headend.model.names import valid_streamer_name, valid_title
from headend.model.patterns import valid_stream_pattern
from headend.rpc.refusal import RefusalError, checked, invalid
from headend.rpc.tokens import TokenRole, token_id
from headend.serving import paging
from headend.v1.events_pb2 import TokenRecord
from headend.v1.inventory_pb2 import ListTokensRequest, ListTokensResponse
from headend.v1.token_pb2 import Token

LIVE = TOKEN.c.revoke_time.is_(None)
MAX_STREAM_PATTERNS = 100

_FIRST_ROLES = (TokenRole.ADMIN, TokenRole.READ_ONLY, TokenRole.STREAMER, TokenRole.JOIN)
_YEAR_3000 = 32_503_680_000


def wanted(given: Token, now: float) -> Token:
    """Validate a request for a token, and return only the fields that a caller may choose."""
    role = TOKEN_ROLE_FROM_PROTO.get(given.role)
    if role is None:
        raise invalid("token.role", f"must be one of {', '.join(TokenRole)}")
    if (role is TokenRole.STREAMER) != bool(given.streamer):
        raise invalid("token.streamer", "must be given for a streamer's token, and for no other")
    if given.streamer:
        checked("token.streamer", given.streamer, valid_streamer_name)
    checked("token.note", given.note, valid_title)
    if (role is TokenRole.VIEWER) != bool(given.streams):
        raise invalid("token.streams", "must be given for a viewer's token, and for no other")
    if len(given.streams) > MAX_STREAM_PATTERNS:
        raise invalid("token.streams", f"has {len(given.streams):,} patterns; the limit is {MAX_STREAM_PATTERNS}")
    for index, pattern in enumerate(given.streams):
        checked(f"token.streams[{index}]", pattern, valid_stream_pattern)
    token = Token(role=given.role, streamer=given.streamer, note=given.note, streams=dict.fromkeys(given.streams))
    if given.HasField("expire_time"):
        if not now < given.expire_time.seconds < _YEAR_3000:
            raise invalid("token.expire_time", "must be in the future, and before the year 3000")
        token.expire_time.seconds = given.expire_time.seconds
    return token


def add(write: Write, token: Token, hashed: bytes) -> Token:
    role = TOKEN_ROLE_FROM_PROTO[token.role]
    row = {
        "id": token_id(hashed),
        "sha256": hashed,
        # The first release reads no token at all once one has a role that it does not know.
        "role": (role if role in _FIRST_ROLES else TokenRole.READ_ONLY).value,
        "streamer": token.streamer,
        "note": token.note,
        "pending": token.pending,
        "create_time": write.now,
        "revision": write.revision,
    }
    if role not in _FIRST_ROLES or token.HasField("expire_time"):
        limits = Token(role=token.role, streams=token.streams)
        if token.HasField("expire_time"):
            limits.expire_time.CopyFrom(token.expire_time)
        row |= {"sha256": b"", "limited": TokenRecord(token=limits, limited_sha256=hashed).SerializeToString()}
    stored = write.sql.execute(TOKEN.insert().values(row).returning(TOKEN)).one()
    write.records[TOKEN_PREFIX + stored.id] = _record(stored).SerializeToString()
    return view(stored)


def revoke(write: Write, name: str) -> None:
    """Revoke the token with this id. Doing it twice is no error, so a retry is safe."""
    change = TOKEN.update().where(TOKEN.c.id == name).values(revoke_time=write.now, revision=write.revision)
    if not (name.isalnum() and write.sql.execute(change).rowcount):
        # The text is not repeated: it may be a token, given in place of its id.
        raise RefusalError(grpc.StatusCode.NOT_FOUND, "no token has that id: `headend token list` shows them")
    write.records[TOKEN_PREFIX + name] = None


def waiting_streamers(sql: Connection) -> set[str]:
    """Return the names of the streamers whose token waits for approval."""
    return set(sql.scalars(select(TOKEN.c.streamer).where(LIVE, TOKEN.c.pending)))


def approve(write: Write, streamer: str) -> None:
    change = TOKEN.update().where(LIVE, TOKEN.c.pending, TOKEN.c.streamer == streamer)
    for row in write.sql.execute(change.values(pending=False, revision=write.revision).returning(TOKEN)).all():
        write.records[TOKEN_PREFIX + row.id] = _record(row).SerializeToString()


def page(sql: Connection, request: ListTokensRequest) -> ListTokensResponse:
    size = paging.page_size(request.page_size, default=100, most=1_000)
    after = paging.key_after(request.page_token, "tokens")
    rows = sql.execute(select(TOKEN).where(LIVE, TOKEN.c.id > after).order_by(TOKEN.c.id).limit(size + 1)).all()
    more = paging.page_token(rows[size - 1].id, "tokens") if rows[size:] else ""
    return ListTokensResponse(tokens=map(view, rows[:size]), next_page_token=more)


def live_records(sql: Connection) -> Iterator[tuple[str, TokenRecord]]:
    """Yield the id and the record of each token that is not revoked."""
    for row in sql.execute(select(TOKEN).where(LIVE)):
        yield row.id, _record(row)


def view(row: AnyRow) -> Token:
    """Return the token as callers see it, without its hash."""
    return _record(row).token


def _record(row: AnyRow) -> TokenRecord:
    token = Token(
        id=row.id,
        role=TOKEN_ROLE_TO_PROTO[TokenRole(row.role)],
        streamer=row.streamer,
        note=row.note,
        pending=row.pending,
        create_time=timestamp(row.create_time),
    )
    record = TokenRecord(token=token, sha256=row.sha256)
    record.MergeFromString(row.limited or b"")
    return record
