"""Takes one small cluster through every command and JSON route, and notes the fields and metrics that come out."""

import json
import signal
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from prometheus_client.parser import text_string_to_metric_families

from headend.v1.renderer_pb2 import LocateArchiveRequest
from tests.cli.rig import Operator
from tests.promises.sample import SAMPLES, SOURCE, unpack
from tests.support.processes import Process, run_headend, running_up
from tests.support.video import Agent
from tests.support.waiting import eventually

# Nothing may time out or start by itself, so that every run gives the same fields.
FLAGS = ("--signal-lost-after", "9m", "--offline-after", "10m", "--handover-timeout", "10m", "--encodes", "0")
TYPES = {str: "text", bool: "boolean", int: "number", float: "number", list: "list", dict: "object"}


def fields_in(value, path=""):
    """Each field's path, and again with its type unless it is null."""
    if path:
        yield path
        if value is not None:
            yield f"{path} is {TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields_in(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields_in(item, f"{path}[]")


class Observer:
    """Runs commands and makes requests, and keeps a line in `seen` for each field of their answers."""

    def __init__(self, server, folder, session):
        self.server, self.folder, self.session = server, folder, session
        self.operator = Operator(server, folder)
        self.seen = set()

    def note(self, source, value):
        self.seen.update(f"{source}: {field}" for field in fields_in(value))
        return value

    async def run(self, command, *arguments, **options):
        done = await self.operator.run(*command.split(), *arguments, "--json", **options)
        documents = [done.stdout] if command == "export" else done.stdout.splitlines()
        return [self.note(f"headend {command}", json.loads(text)) for text in documents][-1]

    async def request(self, route, path=None, **options):
        method, _, plain = route.partition(" ")
        url = path if path and "://" in path else f"http://{self.server.http}{path or plain}"
        async with self.session.request(method, url, **options) as response:
            assert response.status == 200, (route, await response.text())
            return self.note(route, await response.json())

    @asynccontextmanager
    async def watching(self, *streamer, until):
        """Notes the updates from the snapshot until one holds the text `until`."""
        async with Process(self.folder, "watch", *streamer, "--json", "--server", self.server.address) as watch:
            await eventually(lambda: "\n" in watch.output(), 60)
            yield
            await eventually(lambda: until in watch.output(), 60)
            await watch.stop(signal.SIGINT)
        for line in watch.output().splitlines():
            self.note(" ".join(["headend watch", *["STREAMER"] * len(streamer)]), json.loads(line))


async def observe_outputs(folder):
    unpack(SAMPLES / "1", folder)
    async with running_up(folder, *FLAGS) as server, aiohttp.ClientSession() as session:
        observer = Observer(server, folder, session)
        # Under its old name, the new agent would be taken for a duplicate until two long report intervals had passed.
        (folder / "a-archive").rename(folder / "rec-archive")
        await observer.operator.run("streamer", "delete", "a", "--yes")
        await observer.operator.run("apply", "-", file={"streamers": [{"name": "rec"}]})
        async with Agent(folder, "rec", server) as agent:
            for part in (archive, operations, settings, moves, questions, console, metrics):
                await part(observer, agent)
    return observer.seen


async def archive(observer, agent):
    await agent.failing("gate/cam", "127.0.0.1:9")

    async def is_served():
        located = await observer.server.renderer.LocateArchive(LocateArchiveRequest(name="gate/cam"))
        return [peer.streamer for peer in located.peers] == ["rec"] and located

    located = await eventually(is_served)
    recorded = json.loads((SAMPLES / "1/expected.json").read_text())["recorded"]
    start, end = (datetime.fromtimestamp(at, UTC).isoformat() for at in (recorded["from"], recorded["to"] + 60))
    query = {"stream": "gate/cam", "from": start, "to": end}
    key = {"Authorization": f"Bearer {located.archive_key}"}
    await observer.request("GET /v1/spans", f"{located.peers[0].archive_url}/v1/spans", params=query, headers=key)
    await observer.run("timeline", "gate/cam", "--from", start, "--to", end)
    flags = ["--from", start, "--to", end, "-o", observer.folder, "--server", observer.server.address, "--json"]
    done = await run_headend("clip", "gate/cam", *flags)  # it sets a signal handler, which a thread cannot
    assert done.returncode == 0, done.stderr
    observer.note("headend clip", json.loads(done.stdout))


async def operations(observer, _agent):
    copy = {"sourceUri": "store://local/clips/clip.mp4", "destinationUri": "store://local/clips/copy.mp4"}
    await observer.run("op submit", "blob.copy", json.dumps(copy), "--id", "made")
    await observer.run("op watch", "made")
    await observer.run("op get", "made")
    await observer.run("op list")
    await observer.run("op cancel", "queued")
    await observer.request("GET /operations/{id}/events", "/operations/made/events")
    await observer.run("op submit --wait", "blob.copy", "--id", "invalid", code=2)
    await observer.request("GET /operations/{id}/events", "/operations/invalid/events")
    event = {"specversion": "1.0", "id": "posted", "source": "test", "type": "request.none", "data": {}}
    await observer.request("POST /events", json=event)

    async def allow(_request):
        return web.Response(headers={"WebHook-Allowed-Origin": "*"})

    receiver = web.Application()
    receiver.router.add_route("*", "/", allow)
    async with TestServer(receiver) as hook:
        await observer.run("webhook create", "hook", str(hook.make_url("/")))
        await observer.run("webhook list")
        await observer.run("webhook delete", "hook")


async def settings(observer, _agent):
    run = observer.run
    await run("migrate", "--database", f"sqlite:///{observer.folder}/migrated.db")
    token = await run("token create", "read-only")
    await run("token list")
    await run("token revoke", token["id"])
    streams = [{"name": "x", "sources": [SOURCE]}, {"name": "y", "sources": [SOURCE], "labels": ["required_none"]}]
    cluster = {"streamers": [{"name": "s"}], "streams": streams}
    await run("plan", "-", file=cluster)
    await run("apply --dry-run", "-", file=cluster)
    await run("apply", "-", file=cluster)
    sheet = f"name,url\nz,{SOURCE}\n"
    await run("import --dry-run", "-", file=sheet)
    await run("import", "-", file=sheet)
    await run("export")
    for noun, name in (("stream", "x"), ("streamer", "s")):
        await run(f"{noun} list")
        await run(f"{noun} edit --dry-run", name, "--set", "labels=required_other")
        await run(f"{noun} edit", name, "--set", "labels=public", "--yes")
        await run(f"{noun} delete --dry-run", name)
        await run(f"{noun} delete", name, "--yes")
    for command, name in (("stream get", "gate/cam"), ("stream get", "waiting"), ("streamer get", "rec")):
        await run(command, name)
    for command in ("approve", "approve-cleanup", "cordon", "uncordon"):
        await run(command, "rec")


async def moves(observer, _agent):
    """Leaves a handover from b to c under way."""
    operator, run, names = observer.operator, observer.run, ["m0", "m1", "m2", "m3"]
    await operator.declare("moves", [{"name": "b"}], [{"name": name, "sources": [SOURCE]} for name in names])
    live = [{"name": name, "role": "ROLE_INGEST", "state": "STREAM_STATE_LIVE"} for name in names]
    await operator.report("b", streams={"entries": live})
    await operator.declare("moves", [{"name": "c"}], [])
    await run("drain --dry-run", "b")
    async with observer.watching(until='"step"'), observer.watching("rec", until='"streams"'):
        await run("rebalance", "--namespace", "moves", "--max-moves", "1", "--yes")
    await run("drain", "rec", code=1)
    await run("drain --detach", "rec")


async def questions(observer, _agent):
    for command in ("status", "layout", "what-if"):
        await observer.run(command)
    for stream in ("gate/cam", "y", "m0"):
        await observer.run("explain", stream)
    await observer.run("history", "gate/cam")
    await observer.run("what-if", "rec")


async def console(observer, _agent):
    await observer.request("GET /healthz")
    await observer.request("GET /livez")
    queries = {
        **{route: {} for route in ("caller", "fleet", "streams", "unmet", "operations")},
        **{route: {"name": "rec"} for route in ("streamer", "assignments")},
        "stream": {"name": "gate/cam"},
        "timeline": {"name": "gate/cam", "last": "1s"},
        "operation": {"id": "made"},
    }
    for route, query in queries.items():
        await observer.request(f"GET /console/api/{route}", params=query)
    edit = {"noun": "stream", "name": "gate/cam", "settings": {"labels": ["required_other"]}}
    preview = await observer.request("POST /console/api/preview", json=edit)
    await observer.request("POST /console/api/save", json=edit | {"etag": preview["etag"]})
    await observer.request("POST /console/api/cancel", params={"id": "queued"}, json={})


async def metrics(observer, _agent):
    await observer.operator.run("stream", "get", "absent", code=1)  # counts as a failed call
    async with observer.session.get(f"http://{observer.server.http}/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    for sample in (sample for family in families for sample in family.samples if sample.name.startswith("headend_")):
        observer.seen.add(f"metric: {sample.name}")
        observer.seen.update(f"metric: {sample.name} by {label}" for label in sample.labels)
