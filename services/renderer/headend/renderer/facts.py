"""The little of a streamer, and of a stream's layout, on which configs depend."""

import re
from dataclasses import dataclass
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from headend.v1.layout_pb2 import ROLE_DVR_CLEANUP, ROLE_EDGE, ROLE_INGEST, Role, StreamLayout
from headend.v1.streamer_pb2 import KIND_DVR, Streamer

_USERINFO = re.compile(r"(?<=://)[^/?#]*@")


@dataclass(frozen=True, slots=True)
class Machine:
    """Holds no load and no connection, so that most status changes leave it equal."""

    url: str = ""
    dvr_namespace: str | None = None  # set for an approved DVR streamer
    archives: frozenset[str] = frozenset()


UNLISTED = Machine()


class Holder(NamedTuple):
    streamer: str
    role: Role.ValueType
    assign_nanos: int  # for a cleanup alone; 0 when unknown


class Layout(NamedTuple):
    """Edges are apart: they all get the same entry, and no other entry mentions them."""

    holders: tuple[Holder, ...] = ()
    edges: tuple[str, ...] = ()
    ingest: str = ""  # one of the holders


NOWHERE = Layout()


def machine_of(streamer: Streamer) -> Machine:
    status = streamer.status
    approved = streamer.approved or not streamer.HasField("approved")
    return Machine(
        _USERINFO.sub("", streamer.private_url or streamer.public_url or status.endpoints.rtsp_url, count=1),
        streamer.namespace if approved and streamer.kind == KIND_DVR else None,
        frozenset(map(intern, status.archives.names)),
    )


def layout_of(message: StreamLayout) -> Layout:
    holders, edges = [], []
    for assignment in message.assignments[:]:
        role = assignment.role
        if role == ROLE_EDGE:
            edges.append(assignment.streamer)
        else:
            since = assignment.assign_time.ToNanoseconds() if role == ROLE_DVR_CLEANUP else 0
            holders.append((assignment.streamer, role, since))
    return _shared(tuple(holders), tuple(edges))


@lru_cache(maxsize=8192)
def _shared(holders: tuple[tuple[str, Role.ValueType, int], ...], edges: tuple[str, ...]) -> Layout:
    """Most streams lie on the same machines as some other, and then cost no memory here."""
    return Layout(
        tuple(Holder(intern(name), role, since) for name, role, since in holders),
        tuple(map(intern, edges)),
        next((name for name, role, _ in holders if role == ROLE_INGEST), ""),
    )
