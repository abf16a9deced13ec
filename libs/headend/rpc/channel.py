"""Channels to a Headend server, set to notice a dead peer within about 15 s."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import grpc

from headend.rpc.loopback import host_of, is_loopback
from headend.rpc.tls import Tls
from headend.rpc.tokens import valid_token

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
# What a sender aims for when it splits a long list over several messages.
CHUNK_BYTES = 1024 * 1024

HTTP2_OPTIONS = (
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    # A fixed window. To size it, gRPC would follow heartbeats with pings, which make them almost half as costly again.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", CHUNK_BYTES),
)

_OPTIONS = (
    *HTTP2_OPTIONS,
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
    token: str = field(default="", repr=False)
    tls: Tls | None = None

    def __post_init__(self) -> None:
        if self.token:
            try:
                object.__setattr__(self, "token", valid_token(self.token))
            except ValueError as error:
                raise ValueError(f"the token {error}") from None


def open_channel(target: Target) -> grpc.aio.Channel:
    """Open a channel that sends the target's token, if it has one, with every call.

    It ignores `http_proxy` and `https_proxy`, which are set for the web. It uses a proxy only if `grpc_proxy` names
    one, and never for loopback.
    """
    proxied = bool(os.environ.get("grpc_proxy")) and not is_loopback(host_of(target.address))  # noqa: SIM112
    options = (*_OPTIONS, ("grpc.enable_http_proxy", int(proxied)))
    if (tls := target.tls) is None:
        channel = grpc.aio.insecure_channel(target.address, options=options)
    else:
        credentials = grpc.ssl_channel_credentials(tls.ca, tls.key, tls.cert)
        channel = grpc.aio.secure_channel(target.address, credentials, options=options)
    return cast(grpc.aio.Channel, _BearerChannel(channel, target.token)) if target.token else channel


class _BearerChannel:
    """Adds a token to each call of a channel.

    gRPC's own call credentials need TLS, and start a thread for every call.
    """

    def __init__(self, channel: grpc.aio.Channel, token: str) -> None:
        self._channel = channel
        self._header = ("authorization", f"Bearer {token}")

    async def __aenter__(self) -> "_BearerChannel":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._channel, name)
        if name in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
            return lambda *args, **kwargs: self._with_token(found(*args, **kwargs))
        return found

    def _with_token(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, metadata: Any = None, **kwargs: Any) -> Any:
            return method(*args, metadata=(self._header, *(metadata or ())), **kwargs)

        return call
