"""Real processes, and a collector of our own on loopback."""

import contextlib
import json
import os
import re
from functools import partial

import aiohttp
import grpc
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from headend.telemetry.destinations import Protocol, protocol_for
from headend.v1.inventory_pb2 import CreateStreamerRequest, CreateStreamRequest, UpdateStreamerRequest
from tests.support.fleet import embedded, separate
from tests.support.processes import run_headend, running_up
from tests.support.programs import ROOT
from tests.support.waiting import eventually

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACED = (("traceparent", f"00-{TRACE}-00f067aa0ba902b7-01"),)
CAM = {"name": "cam", "sources": ["rtsp://user:hunter2@127.0.0.1:9/cam"]}


@contextlib.asynccontextmanager
async def collector():
    bodies = {"traces": [], "metrics": []}

    async def take(request):
        bodies[request.match_info["signal"]].append(await request.read())
        return web.Response()

    app = web.Application()
    app.router.add_post("/v1/{signal}", take)
    async with TestServer(app) as server:
        yield str(server.make_url("")), bodies


def spans_in(bodies):
    """Those of our trace, by name, each with its service."""
    found = {}
    for sent in (part for body in bodies for part in ExportTraceServiceRequest.FromString(body).resource_spans):
        service = next(pair.value.string_value for pair in sent.resource.attributes if pair.key == "service.name")
        found |= {s.name: (service, s) for scope in sent.scope_spans for s in scope.spans if s.trace_id.hex() == TRACE}
    return found


async def scrape(server):
    async with aiohttp.ClientSession() as session, session.get(f"http://{server.http}/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


async def test_one_trace_runs_from_a_write_through_both_topics_to_the_config(
    tmp_path, kafka, kafka_prefix, monkeypatch
):
    async with collector() as (endpoint, bodies):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "100")
        monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "500")
        flags = "--kafka", kafka.address, "--kafka-prefix", kafka_prefix, "--log-format", "json", "--log-level", "debug"
        async with separate(tmp_path, *flags) as plane:
            await plane.inventory.inventory.CreateStreamer(CreateStreamerRequest(streamer={"name": "a"}))
            async with plane.streamers("a") as fleet:
                await eventually(plane.connection_is("a", "online"))
                await eventually(lambda: fleet["a"].configs)
                await plane.inventory.inventory.CreateStream(CreateStreamRequest(stream=CAM), metadata=TRACED)
                wanted = {"headend.v1.InventoryService/CreateStream", "placement.plan", "renderer.deliver"}
                await eventually(lambda: wanted <= spans_in(bodies["traces"]).keys() and len(bodies["metrics"]) > 3)
            lines = [[json.loads(line) for line in server.output().splitlines()] for server in plane.servers]

    spans = spans_in(bodies["traces"])
    assert {spans[name][0] for name in wanted} == {"headend-inventory", "headend-placement", "headend-renderer"}
    assert all(any(line.get("trace_id") == TRACE for line in own) for own in lines)
    assert ExportMetricsServiceRequest.FromString(bodies["metrics"][-1]).resource_metrics
    assert b"hunter2" not in b"".join(bodies["traces"] + bodies["metrics"]) + json.dumps(lines).encode()


async def test_traces_and_metrics_also_go_out_over_grpc(tmp_path):
    bodies = {"trace.v1.TraceService": [], "metrics.v1.MetricsService": []}

    async def take(taken, body, _context):
        taken.append(body)
        return b""

    server = grpc.aio.server()
    for service, taken in bodies.items():
        methods = {"Export": grpc.unary_unary_rpc_method_handler(partial(take, taken))}
        handler = grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{service}", methods)
        server.add_generic_rpc_handlers([handler])
    env = os.environ | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
        "OTEL_METRIC_EXPORT_INTERVAL": "200",
    }
    traces, metrics = bodies.values()
    await server.start()
    try:
        async with running_up(tmp_path, env=env) as up:
            await up.inventory.CreateStream(CreateStreamRequest(stream=CAM), metadata=TRACED)
            await eventually(lambda: "placement.plan" in spans_in(traces) and b"headend.plan" in b"".join(metrics))
    finally:
        await server.stop(None)


async def test_the_metrics_follow_the_fleet_and_are_those_in_the_manual(tmp_path):
    async with embedded(tmp_path) as plane:
        inventory = plane.inventory.inventory
        for name in ("a", "b", "silent"):
            await inventory.CreateStreamer(CreateStreamerRequest(streamer={"name": name}))
        async with plane.streamers("a", "b") as fleet:
            await inventory.CreateStream(CreateStreamRequest(stream=CAM))
            await inventory.CreateStream(CreateStreamRequest(stream=CAM | {"name": "far", "namespace": "far"}))
            (holder,) = await eventually(lambda: [name for name in fleet if fleet[name].roles])
            edit = {"name": holder, "limits": {"streams": 0}}
            await inventory.UpdateStreamer(UpdateStreamerRequest(streamer=edit))
            await eventually(lambda: not fleet[holder].roles)
            with contextlib.suppress(Exception):
                await inventory.CreateStream(CreateStreamRequest(stream=CAM))

            async def assessed():
                metrics = await scrape(plane.inventory)
                return metrics.get(("headend_streams_down", "unplaced")) == 1 and metrics

            metrics = await eventually(assessed)

    assert metrics["headend_streamers", "online"] == 2
    assert metrics["headend_streamers", "offline"] == 1
    assert metrics["headend_unmet_demands", "ingest"] == 1
    assert metrics["headend_moves_total", "stream_limit"] == 1
    assert metrics["headend_moves_total", "streamer_offline"] == 0
    assert metrics["headend_delivery_seconds_count",] >= 2
    ours = {re.sub("_(bucket|count|sum)$", "", name) for name, *_ in metrics if name.startswith("headend_")}
    assert ours == set(re.findall(r"^\| `(headend_\w+)`", (ROOT / "docs/telemetry.md").read_text(), re.M))


@pytest.mark.parametrize(
    ("variables", "protocol"),
    [
        ({}, None),
        ({"OTEL_SERVICE_NAME": "x", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        ({"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://127.0.0.1:9"}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9", "OTEL_TRACES_EXPORTER": "none"}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9", "OTEL_SDK_DISABLED": "True"}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}, Protocol.HTTP),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, Protocol.GRPC),
    ],
)
def test_nothing_is_sent_unless_it_is_configured(variables, protocol):
    assert protocol_for("TRACES", variables) is protocol


async def test_a_mistyped_variable_is_named(tmp_path):
    env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1:9"}
    done = await run_headend("up", "--data", tmp_path, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", env=env)
    assert done.returncode == 2
    assert "OTEL_EXPORTER_OTLP_ENDPOINT must begin with http://" in done.stderr
