"""With every proxy variable set, what stays within the fleet or on the machine goes directly."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime

import grpc
import pytest
from opentelemetry.sdk.resources import Resource

from headend.archive import read_timeline
from headend.programs.children import Children
from headend.rpc.channel import Target, open_channel
from headend.telemetry.destinations import Protocol
from headend.telemetry.exporting import _span_sender
from tests.archive.rig import SECOND, located
from tests.support.programs import require
from tests.support.waiting import eventually


@asynccontextmanager
async def recording():
    """A listener that notes the first bytes of each connection. Yields its address and the notes."""
    seen = []

    async def note(reader, writer):
        seen.append(await reader.read(200))
        writer.close()

    async with await asyncio.start_server(note, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", seen


@pytest.fixture
async def proxied(monkeypatch):
    """What reached the proxy."""
    async with recording() as (address, seen):
        for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy", "grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://{address}")
        yield address, seen


async def call(address):
    async with open_channel(Target(address)) as channel:
        with suppress(grpc.aio.AioRpcError):
            await channel.unary_unary("/any/Call")(b"", timeout=10)


@pytest.mark.parametrize(
    ("grpc_proxy", "scheme", "direct"),
    [(False, "", True), (True, "", True), (False, "dns:///", True), (True, "dns:///", False)],
)
async def test_grpc_takes_only_a_proxy_that_is_named_for_it(proxied, monkeypatch, grpc_proxy, scheme, direct):
    # With a scheme, the address is not known as loopback, and so stands for another machine's.
    proxy, by_proxy = proxied
    if grpc_proxy:
        monkeypatch.setenv("grpc_proxy", f"http://{proxy}")
    async with recording() as (address, by_server):
        await call(scheme + address)
    assert (bool(by_server), bool(by_proxy)) == (direct, not direct)


async def test_a_collector_is_sent_its_spans_directly(proxied, monkeypatch):
    async with recording() as (address, by_server):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{address}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
        provider = _span_sender(Protocol.GRPC, Resource({}))
        provider.get_tracer("test").start_span("one").end()
        await asyncio.to_thread(provider.shutdown)
        await eventually(lambda: by_server or proxied[1])
    assert proxied[1] == []


async def test_a_peers_archive_is_asked_directly(proxied):
    now = datetime.now(UTC)
    async with recording() as (address, by_server):
        await read_timeline("cam", located(a=f"http://{address}"), now, now + SECOND)
    assert (by_server[0][:13], proxied[1]) == (b"GET /v1/spans", [])


async def test_a_child_program_reaches_loopback_directly_and_keeps_the_operators_exemptions(proxied, monkeypatch):
    monkeypatch.setenv("no_proxy", "cameras.example")
    with closing(Children()) as children:
        async with (
            recording() as (address, by_server),
            children.running(str(require("ffprobe")), f"http://{address}/live.ts") as process,
        ):
            await process.communicate()
        async with children.running("/bin/sh", "-c", "echo $no_proxy") as process:
            exempt, _ = await process.communicate()
    assert (by_server[0][:12], proxied[1]) == (b"GET /live.ts", [])
    assert exempt.startswith(b"cameras.example,")
