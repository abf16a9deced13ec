"""Keys are rotated under an encoder, a recorder, a backup and viewers, and none of them loses a frame."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import aiohttp
import jwt
import pytest

from headend.v1.inventory_pb2 import DeleteStreamRequest
from headend.v1.renderer_pb2 import LocateArchiveRequest, LocateStreamRequest
from tests.support.playback import play
from tests.support.processes import run_headend, running_up
from tests.support.video import FPS, Agent, declare, decoded_frames, has_frames, pushing
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

OVERLAP = 12
STREAMERS = [{"name": "a", "labels": ["first"]}, {"name": "b"}, {"name": "e", "kind": "KIND_EDGE"}]
STREAM = {"name": "cam", "sources": ["publish://"], "labels": ["preferred_first"], "private": True}
STREAM["dvr"] = {"backups": 1}


async def command(server, *arguments):
    done = await run_headend(*arguments, "--json", "--server", server.address)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def keys_of(server, revision):
    archive = await server.renderer.LocateArchive(LocateArchiveRequest(name="cam", min_revision=revision))
    return archive.archive_key, (
        await server.renderer.LocateStream(LocateStreamRequest(name="cam", publish=True))
    ).publish_key


async def spans(client, agent, key):
    """Returns None if the key is refused."""
    now = datetime.now(UTC)
    times = {"from": f"{now - timedelta(hours=1):%FT%TZ}", "to": f"{now + timedelta(hours=1):%FT%TZ}"}
    url, headers = f"http://127.0.0.1:{agent.ports[4]}/v1/spans", {"Authorization": f"Bearer {key}"}
    async with client.get(url, params={"stream": "cam", **times}, headers=headers) as answer:
        assert answer.status in (200, 401)
        return (await answer.json())["spans"] if answer.ok else None


async def may_push(client, agent, key):
    async with client.options(f"http://127.0.0.1:{agent.ports[7]}/cam/whip?token={key}") as answer:
        return answer.ok


async def test_every_key_is_rotated_and_nobody_is_cut_off(tmp_path):
    key_file = tmp_path / "keys"
    await run_headend("key-file", "create", key_file)
    async with (
        running_up(tmp_path, "--key-file", key_file) as server,
        Agent(tmp_path, "a", server) as ingest,
        Agent(tmp_path, "b", server) as backup,
        Agent(tmp_path, "e", server, archive=False) as edge,
        aiohttp.ClientSession() as client,
    ):
        for agent in ingest, backup, edge:
            await agent.online()
        revision = await declare(server, STREAMERS, [STREAM])
        await eventually(lambda: ingest.status("cam"))
        await eventually(lambda: _is_located(server))
        old_archive, old_publish = await keys_of(server, revision)
        with pushing(tmp_path, f"{ingest.rtsp('cam')}?token={old_publish}") as encoder:
            await eventually(lambda: ingest.segments("cam") and backup.segments("cam"), 60)
            old_link, portal = await asyncio.gather(
                command(server, "link", "cam", "--archive"), command(server, "link-key")
            )
            # A portal need not name its key.
            unnamed = jwt.encode({"sub": "cam", "exp": 4e9}, portal["private_key"], portal["algorithm"])
            await has_frames(f"{edge.hls('cam')}?token={old_link['token']}")
            start = int(backup.segments("cam")[0].name.partition("-")[0]) + 1
            timeline = f"http://127.0.0.1:{edge.ports[4]}/v1/view/timeline.json?stream=cam&from={start}&token="

            async def rewind(token):
                async with client.get(timeline + token) as answer:
                    return answer.status, answer.ok and (await answer.json())["complete"]

            seconds = OVERLAP + 8
            by_rtsp = asyncio.create_task(play(f"{edge.rtsp('cam')}?token={old_link['token']}", seconds, timeout=90))
            by_hls = asyncio.create_task(play(f"{edge.hls('cam')}?token={old_link['token']}", OVERLAP - 3, timeout=90))
            await run_headend("key-file", "rotate", key_file)
            await command(server, "rotate", "link-key", "--overlap", f"{OVERLAP + 4}s")
            rotated = await command(server, "rotate", "stream-keys", "cam", "--overlap", f"{OVERLAP}s")

            async def has_switched():
                assert await rewind(old_link["token"]) == (200, True)  # the edge reads both copies with its key
                return (await keys_of(server, rotated["revision"]))[0] != old_archive

            await eventually(has_switched)
            new_archive, new_publish = await keys_of(server, rotated["revision"])
            for key in (old_archive, new_archive):
                assert all([await spans(client, agent, key) for agent in (ingest, backup)])
            assert [await may_push(client, ingest, key) for key in (old_publish, new_publish, "x")] == [1, 1, 0]

            async def signs_with_the_new_key():
                return (await command(server, "link-key"))["key_id"] != portal["key_id"]

            await eventually(signs_with_the_new_key)
            new_link = (await command(server, "link", "cam", "--archive"))["token"]
            assert (await client.get(f"{edge.hls('cam')}?token={unnamed}")).status == 200

            async def old_link_has_ended():
                assert await rewind(new_link) == (200, True)
                return (await rewind(old_link["token"]))[0] == 403

            await eventually(old_link_has_ended)
            assert [await spans(client, agent, old_archive) for agent in (ingest, backup)] == [None, None]
            assert [await may_push(client, ingest, key) for key in (old_publish, new_publish)] == [0, 1]
            assert await decoded_frames(f"{edge.rtsp('cam')}?token={old_link['token']}") == 0
            for viewer, least in ((await by_rtsp, seconds), (await by_hls, OVERLAP - 3)):
                assert viewer.seconds > least - 1.5, viewer
                assert max(later - earlier for earlier, later in pairwise(viewer.times[FPS:])) < 1.9 / FPS
            assert encoder.poll() is None
            for agent in (ingest, backup):  # the backup may have an earlier span too, which it has healed
                unbroken = (await spans(client, agent, new_archive))[-1]
                assert datetime.fromisoformat(unbroken["start"]).timestamp() <= start
                assert datetime.fromisoformat(unbroken["end"]).timestamp() > start + OVERLAP + 4

        await server.inventory.DeleteStream(DeleteStreamRequest(name="cam"))
        revision = await declare(server, streams=[STREAM])
        await eventually(lambda: _is_located(server, revision))
        archive, publish = await keys_of(server, revision)
        assert len({archive, publish, old_archive, old_publish, new_archive, new_publish}) == 6
        await eventually(lambda: may_push(client, ingest, publish))
        assert not await may_push(client, ingest, new_publish)
        with pushing(tmp_path, f"{ingest.rtsp('cam')}?token={publish}"):
            await has_frames(f"{edge.rtsp('cam')}?token={new_link}")


async def _is_located(server, revision=0):
    located = await server.renderer.LocateArchive(LocateArchiveRequest(name="cam", min_revision=revision))
    return len(located.peers) == 2
