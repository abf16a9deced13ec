"""Channels to a Headend server, set to notice a dead peer within about 15 s."""

from dataclasses import dataclass

import grpc

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
# What a sender aims for when it splits a long list over several messages.
CHUNK_BYTES = 1024 * 1024

KEEPALIVE = (
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
)

_OPTIONS = (
    *KEEPALIVE,
    # gRPC's own back-off grows to two minutes, far past the time in which a silent streamer is declared offline.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Otherwise a new channel inherits the connection, and the back-off, of an older one to the same address.
    ("grpc.use_local_subchannel_pool", 1),
)


@dataclass(frozen=True, slots=True)
class Target:
    """A server, and how to reach it."""

    address: str


def open_channel(target: Target) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(target.address, options=_OPTIONS)
