"""A new streamer gets a token of its own, and waits for approval.

The streamer makes the token and saves it before it asks, so an answer that is lost locks nobody out.
"""

import grpc
from sqlalchemy import func, select

from headend.inventory.auth import tokens
from headend.inventory.heartbeats.heartbeat_store import MAX_UNAPPROVED
from headend.inventory.storage.store import Write
from headend.inventory.storage.streamers import STREAMERS
from headend.inventory.storage.tables import STREAMER, TOKEN
from headend.model.names import valid_streamer_name
from headend.model.streamer import Connection
from headend.rpc.refusal import RefusalError, checked, exhausted, invalid
from headend.rpc.tokens import digest, token_id, valid_token
from headend.v1.inventory_pb2 import JoinRequest
from headend.v1.streamer_pb2 import Streamer
from headend.v1.token_pb2 import TOKEN_ROLE_STREAMER, Token


def join(write: Write, request: JoinRequest, join_token_id: str) -> Token:
    """Register the streamer's own token as pending, and the streamer as unapproved. A repeat gets the same token."""
    checked("streamer", request.streamer, valid_streamer_name)
    checked("secret", request.secret, valid_token)
    name, hashed, sql = request.streamer, digest(request.secret.strip()), write.sql
    if same := sql.execute(select(TOKEN).where(TOKEN.c.id == token_id(hashed))).first():
        if same.revoke_time is None and same.streamer == name and same.sha256 == hashed:
            return tokens.view(same)
        raise invalid("secret", "was revoked, or is in use for something else: join with a new one")
    if holder := sql.scalar(select(TOKEN.c.id).where(tokens.LIVE, TOKEN.c.streamer == name).limit(1)):
        raise _taken(f"{name!r} already has a token: if this machine replaces it, run `headend token revoke {holder}`")
    row = next(write.rows(STREAMER, [name]), None)
    if row is not None and row.connection != Connection.OFFLINE.value:
        raise _taken(f"a streamer named {name!r} is not offline: stop it, or give this one its own name")
    if sql.execute(select(func.count()).where(tokens.LIVE, TOKEN.c.pending)).scalar_one() >= MAX_UNAPPROVED:
        message = f"{MAX_UNAPPROVED:,} streamers already wait for approval: approve some, or revoke their tokens"
        raise exhausted(message)
    note = f"joined with {join_token_id or 'no token'}"
    token = tokens.add(write, Token(role=TOKEN_ROLE_STREAMER, streamer=name, note=note, pending=True), hashed)
    streamer = Streamer(name=name) if row is None else Streamer.FromString(row.settings)
    STREAMERS.put(write, [STREAMERS.draft(streamer)])
    return token


def _taken(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.ALREADY_EXISTS, message)
