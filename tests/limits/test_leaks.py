"""Every secret here holds MARKER, which must show nowhere but in the settings and in a streamer's own config."""

import asyncio
import json
import os

import aiohttp
import pytest
import sqlalchemy

from headend.eventlog.sqlite import SqliteLog
from headend.events.commits import replay
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from headend.v1 import inventory_pb2 as api
from headend.v1.placement_pb2 import ListAssignmentsRequest, WatchAssignmentsRequest
from headend.v1.renderer_pb2 import GetConfigRequest, LocateStreamRequest
from tests.limits.capped import outcome
from tests.support.fleet import SimulatedStreamer
from tests.support.ports import free_port
from tests.support.processes import Process, Server, run_headend, running_up
from tests.support.waiting import eventually

URL = "rtsp://admin:MARKER@camera/stream"
SOURCES = [
    URL,
    "rtsp://MARKER@camera",
    "rtmp://camera/live/MARKER",
    "http://camera/video?password=MARKER",
    "srt://camera:9000?passphrase=MARKER-long-enough",
    "rtsp://cam:12/MARKER@camera",
    "publish://",
]
STREAM = {"name": "cam", "sources": SOURCES, "play_token": "MARKER-play", "publish_key": "MARKER-publish"}
BAD_STREAMS = [
    *({"sources": [url]} for url in ("ftp://a:MARKER@h", "rtsp://a:MARKER#@h", "a:MARKER@h", "rtsp://a:MARKER")),
    *({"sources": [url]} for url in (f"{URL} {URL}", f"{URL}\n.", URL + "a" * 5000, "srt://h?passphrase=MARKER")),
    {"sources": ["publish://MARKER"]},
    {"name": URL},
    {"labels": [f"{URL}\0"]},
    {"namespace": URL * 10},
    {"play_token": "MARKER\n."},
    {"publish_key": "MARKER" * 200},
]
BAD_FILES = [
    f"streams:\n- name: a\n  sources: {URL}\n  priority: {URL}\n  dvr: {{retention: '{URL}'}}\n  {URL}: 1\n- {URL}",
    f"streams:\n- name: a\n  sources: ['{URL}\n",
    "streams: [{name: a, publish_key: ab,MARKER, play_token: [MARKER]}, {name: b, play_token:MARKER}]",
    "streams:\n- name: a\n  play_token: *MARKER\n",
    json.dumps({"streams": [{"name": f"s{n}"} | bad for n, bad in enumerate(BAD_STREAMS)]}),
]


def assert_clean(*texts):
    for text in texts:
        assert "marker" not in str(text).lower(), text


async def test_no_secret_shows_in_a_refusal_a_log_a_health_page_the_assignments_or_a_command(tmp_path, postgres_url):
    url = sqlalchemy.make_url(postgres_url)
    secret = url.update_query_dict({"sslpassword": "MARKER"}).set(password=url.password or "MARKER")
    file = tmp_path / "cluster.json"
    streamers = [{"name": "m", "private_url": "rtsp://m"}, {"name": "edge", "kind": "edge"}]
    file.write_text(json.dumps({"streamers": streamers, "streams": [STREAM]}))
    async with running_up(tmp_path, "--database", secret.render_as_string(hide_password=False)) as server:
        inventory, to = server.inventory, ("--server", server.address)
        machine = SimulatedStreamer("m", server.target, server.target).start()
        commands = [await run_headend("apply", file, *to)]
        await eventually(lambda: machine.roles)
        assert list(machine.watch.config.streams["cam"].sources) == SOURCES

        calls = [
            inventory.CreateStream(api.CreateStreamRequest(stream=STREAM)),
            inventory.UpdateStream(api.UpdateStreamRequest(stream=STREAM | {"etag": URL})),
            inventory.UpdateStream(api.UpdateStreamRequest(stream=STREAM, update_mask={"paths": [URL]})),
            inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "b", "public_url": URL})),
            inventory.GetStream(api.GetStreamRequest(name=URL)),
            inventory.ListStreams(api.ListStreamsRequest(filter=URL)),
            inventory.ListStreams(api.ListStreamsRequest(page_token=URL)),
            inventory.ReportStatus(api.ReportStatusRequest(streamer="b", endpoints={"rtsp_url": URL})),
            server.placement.ListAssignments(ListAssignmentsRequest(filter=f'source="{URL}"')),
            server.renderer.GetConfig(GetConfigRequest(streamer=URL)),
            server.renderer.LocateStream(LocateStreamRequest(name=URL)),
            *(inventory.CreateStream(api.CreateStreamRequest(stream={"name": "b"} | bad)) for bad in BAD_STREAMS),
            inventory.Apply(iter([api.ApplyRequest(streams=[STREAM | bad for bad in BAD_STREAMS])])),
            server.channel.unary_unary("/headend.v1.InventoryService/CreateStream")(b"\n\xff" + URL.encode()),
        ]
        for call in calls:
            assert await outcome(call) != "OK"
            assert_clean(await call.details(), await call.trailing_metadata())
        assert_clean(await server.placement.WatchAssignments(WatchAssignmentsRequest()).read())

        async with aiohttp.ClientSession(f"http://{server.http}") as web:
            for path in ("/healthz", "/publish/cam", "/play/cam", "/play/none?token=MARKER"):
                answer = await web.get(path, allow_redirects=False)
                assert_clean(await answer.text(), answer.headers)
            assert (await web.get(f"/play/cam?token=MARKER{'a' * 9000}")).status == 400

        async with Process(tmp_path, "watch", "m", *to) as text, Process(tmp_path, "watch", "m", "--json", *to) as data:
            commands += await asyncio.gather(run_headend("plan", file, "--json"), run_headend("layout", "--json", *to))
            await eventually(lambda: "camera" in text.output() and "camera" in data.output())
        assert [done.returncode for done in commands] == [0, 0, 0]
        assert_clean(text.output(), data.output(), *(done.stdout + done.stderr for done in commands))
        await machine.stop()
        assert await server.stop() == 0
        assert_clean(server.output())

    events = SqliteLog(server.data / "events.db")
    assert b"MARKER" in (await replay(events, CLUSTER_CHANGES)).values["stream/cam"]
    assignments = await replay(events, ASSIGNMENTS)
    assert assignments.values["stream/cam"]
    assert_clean(assignments)
    await events.close()


@pytest.mark.parametrize("text", BAD_FILES, ids=range(len(BAD_FILES)))
async def test_no_secret_shows_in_the_problems_of_a_file(text):
    done = await run_headend("plan", "-", input=text)
    assert done.returncode == 2
    assert_clean(done.stdout, done.stderr)


@pytest.mark.parametrize("scheme_and_password", ["mysql://me:MARKER", "postgresql://me:a@127.0.0.1:{port}/MARKER"])
async def test_a_database_url_that_cannot_work_is_refused_without_its_password(tmp_path, scheme_and_password):
    url = f"{scheme_and_password}@127.0.0.1:{{port}}/name".format(port=free_port())
    async with Server(tmp_path, "serve", "inventory", "--database", url) as server:
        await eventually(lambda: server.popen.poll() is not None or "waiting" in server.output())
        assert server.popen.poll() == 2
        assert_clean(server.output())


async def test_a_database_that_does_not_answer_is_named_without_its_password(tmp_path):
    env = os.environ | {"HEADEND_DATABASE": f"postgresql://me:MARKER@127.0.0.1:{free_port()}/name"}
    async with Server(tmp_path, "serve", "inventory", env=env) as server, aiohttp.ClientSession() as web:
        await eventually(lambda: "the database does not answer" in server.output())
        page = await (await web.get(f"http://{server.http}/healthz")).text()
        refusal = await outcome(server.inventory.GetCluster(api.GetClusterRequest()))
        assert "does not answer" in page
        assert "does not answer" in refusal
        assert_clean(page, refusal, server.output())
