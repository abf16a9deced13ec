"""An operator holds footage with the real commands, on real agents that find prepared segments on their disks."""

import hashlib
import json
import subprocess
from datetime import UTC, datetime, timedelta

from headend.v1.inventory_pb2 import DeleteStreamRequest
from tests.archive.footage import Footage, at
from tests.archive.rig import frames
from tests.support.processes import run_headend, running_up
from tests.support.programs import require
from tests.support.video import Agent, declare
from tests.support.waiting import eventually

CAM = {"name": "shop/cam", "sources": ["publish://"], "dvr": {"retention": "3000000000s"}}


def between(start, end):
    return "--from", at(start).isoformat(), "--to", at(end).isoformat()


def tags_of(path):
    probe = [require("ffprobe"), "-v", "error", "-show_format", "-of", "json", path]
    return json.loads(subprocess.run(probe, capture_output=True, check=True).stdout)["format"]["tags"]


def prepare(footage, folder):
    """Three segments of two seconds, a minute apart."""
    return [footage.write(folder, 60 * n, (2 * n, 2 * n + 2), written=60 * n + 2, run=(n, 0, 0)) for n in range(3)]


async def test_a_held_range_outlives_its_stream_on_every_machine_until_a_grace_period_after_its_release(tmp_path):
    footage = Footage.encode(tmp_path / "footage.mp4")
    on_a, on_b = (prepare(footage, tmp_path / f"{name}-archive/shop/cam") for name in "ab")
    flags = "--archive-grace", "3s", "--signal-lost-after", "5s"
    async with (
        running_up(tmp_path, *flags) as server,
        Agent(tmp_path, "a", server) as a,
        Agent(tmp_path, "b", server) as b,
    ):

        async def headend(*arguments):
            return await run_headend(*arguments, "--server", server.address, cwd=tmp_path)

        async def both_report_archives():
            return all([(await agent.reported()).archives.names for agent in (a, b)])

        await declare(server, streamers=[{"name": "a"}, {"name": "b", "kind": "KIND_DVR"}], streams=[CAM])
        await eventually(both_report_archives, 60)

        async def gaps():
            done = await headend("gaps", *between(0, 122), "--json")
            return done.returncode, json.loads(done.stdout)["streams"]

        async def both_answer():
            status, streams = await gaps()
            return status == 0 and streams[0]["gaps"] and not streams[0]["unreachable"] and streams[0]["gaps"]

        holes = await eventually(both_answer, 60)
        assert [datetime.fromisoformat(hole["start"]) for hole in holes] == [at(2), at(62)]
        await b.kill()
        status, (cam,) = await gaps()
        assert (status, cam["gaps"], cam["unknown"], list(cam["unreachable"])) == (1, [], holes, ["b"])

        placed = await headend("hold", "shop/cam", *between(60.5, 61), "--note", "case 7", "--confirm-within", "1s")
        assert placed.returncode == 0
        assert "b. A machine that is offline" in placed.stderr

        await server.inventory.DeleteStream(DeleteStreamRequest(name="shop/cam"))
        b.start()
        await eventually(lambda: [path.exists() for path in (*on_a, *on_b)] == [False, True, False] * 2, 60)
        (hold,) = json.loads((await headend("hold", "list", "--json")).stdout)["holds"]
        assert (hold["note"], hold["confirmed"], hold["unconfirmed"]) == ("case 7", ["a", "b"], [])

        timeline = json.loads((await headend("timeline", "shop/cam", *between(0, 200), "--json")).stdout)
        assert timeline["spans"].keys() == {"a", "b"}
        assert (await headend("clip", "shop/cam", *between(59, 63), "-o", "held.mp4", "--manifest")).returncode == 0
        assert frames(tmp_path / "held.mp4") == list(range(20, 40))
        tags = tags_of(tmp_path / "held.mp4")
        assert (tags["title"], datetime.fromisoformat(tags["creation_time"])) == ("shop/cam", at(60))
        manifest = json.loads((tmp_path / "held.mp4.json").read_text())
        assert manifest["sha256"] == hashlib.sha256((tmp_path / "held.mp4").read_bytes()).hexdigest()
        (source,) = manifest["sources"]
        assert (source["streamer"], datetime.fromisoformat(source["start"])) == ("a", at(60))
        assert [datetime.fromisoformat(gap["start"]) for gap in manifest["gaps"]] == [at(59), at(62)]
        (tmp_path / "held.mp4").unlink()
        again = await headend("clip", "shop/cam", *between(59, 63), "-o", "held.mp4", "--manifest")
        assert (again.returncode, (tmp_path / "held.mp4").exists()) == (2, False)

        released = json.loads((await headend("hold", "release", hold["id"], "--json")).stdout)
        await eventually(lambda: not (on_a[1].exists() and on_b[1].exists()), 60)
        assert datetime.now(UTC) - datetime.fromisoformat(released["release_time"]) >= timedelta(seconds=3)
        await eventually(lambda: not (on_a[1].exists() or on_b[1].exists()), 60)
