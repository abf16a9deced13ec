"""Real agents heal a backup and take over a drained machine's footage, which is then read without that machine."""

import json
import signal
from datetime import UTC, datetime, timedelta

from headend.v1.inventory_pb2 import DeleteStreamRequest
from tests.archive.footage import Footage, at
from tests.archive.rig import frames, lay
from tests.support.processes import Process, run_headend, running_up
from tests.support.video import Agent, Camera, declare
from tests.support.waiting import eventually

RECORDS = {"retention": "7200s"}


async def test_a_backup_heals_and_a_drained_machines_footage_plays_once_it_is_gone(tmp_path):
    began = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
    footage = Footage.encode(tmp_path / "source.mp4", "aac", b_frames=2)
    recording = [footage.write(tmp_path / "made", 0, (0, 11), written=10)]

    async with running_up(tmp_path) as server, Camera(tmp_path) as camera:

        async def headend(*arguments):
            return await run_headend(*arguments, "--server", server.address)

        async def short_of_copies(count):
            return json.loads((await headend("status", "--json")).stdout)["streams"]["short_of_copies"] == count

        old, new = Agent(tmp_path, "old", server), Agent(tmp_path, "new", server, "--copy-kbps", "1000")
        live = {"sources": [camera.rtsp], "dvr": RECORDS}
        streams = [
            {"name": "backed-up", **live, "dvr": RECORDS | {"backups": 1}},
            {"name": "site/single", **live},
            {"name": "disabled", **live, "disabled": True},
            {"name": "deleted", **live, "disabled": True},
            {"name": "held", **live, "disabled": True, "dvr": {"retention": "600s"}},
        ]
        names = [stream["name"] for stream in streams]
        files = [file for name in names for file in lay(recording, old.archive / name, later=began - at(0))]
        address = f"rtsp://127.0.0.1:{new.ports[0]}"
        await declare(server, [{"name": "old"}, {"name": "new", "private_url": address}], streams)
        await server.inventory.DeleteStream(DeleteStreamRequest(name="deleted"))
        hold = "--from", began.isoformat(), "--to", (began + timedelta(minutes=1)).isoformat(), "--note", "a claim"
        assert (await headend("hold", "held", *hold)).returncode == 0
        async with old:
            await old.live("backed-up"), await old.live("site/single")
            assert "1 short of copies" in (await headend("status")).stdout
            async with new:
                await eventually(lambda: list(new.archive.glob("backed-up/_from-old/*.mp4")), 60)
                await eventually(lambda: short_of_copies(0), 60)

                await declare(server, streams=[{"name": "backed-up", **live, "disabled": True}])
                done = await headend("drain", "old")
                assert "The footage stays on old" in done.stdout, done.stderr
                assert not list(new.archive.glob("site/single/_from-*"))

                async with Process(tmp_path, "drain", "old", "--with-archive", "--server", server.address) as first:
                    await eventually(lambda: list(new.archive.glob("deleted/_from-old/*.mp4")), 60)
                    first.popen.send_signal(signal.SIGINT)
                done = await headend("drain", "old", "--with-archive")
                assert "5 archives verified on new. It can be switched off" in done.stdout, done.stdout + done.stderr
                assert all(file.exists() for file in files)
                await old.kill()

                await declare(server, streams=[{"name": name, "dvr": RECORDS} for name in names])
                for number, name in enumerate(names):
                    clip, times = tmp_path / f"{number}.mp4", (began, began + timedelta(minutes=1))

                    async def exported(name=name, clip=clip, times=times):
                        range_ = "--from", times[0].isoformat(), "--to", times[1].isoformat()
                        return (await headend("clip", name, *range_, "-o", clip)).returncode == 0

                    await eventually(exported, 30)
                    assert frames(clip) == list(range(100)), name

                done = await headend("drain", "new", "--with-archive", "--json")
                answer = json.loads(done.stdout)
                assert (done.returncode, answer["can_switch_off"]) == (1, False)
                assert [row["stream"] for row in answer["archives_left"]] == sorted(names)
