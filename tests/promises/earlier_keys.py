"""Upgrades a cluster of release 1 under running video: `python -m tests.promises.earlier_keys HEADEND`.

HEADEND is that release's `headend` program. Its agents stay, while the server is replaced by this one with a key file.
"""

import argparse
import asyncio
import subprocess
import tempfile
from pathlib import Path

import aiohttp

from headend.v1.renderer_pb2 import GetConfigRequest
from tests.promises.earlier_release import ReplaceableAgent, recorded_bytes
from tests.support.processes import Server, run_headend
from tests.support.programs import extend_path, spawn
from tests.support.video import declare, has_frames, pushing
from tests.support.waiting import eventually
from tests.video.test_rotation import command, keys_of, spans

PASSWORD = "hunter2"


def start_earlier(program, server):
    with server.log.open("ab") as output:
        server.popen = spawn([program, *server.arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output)


async def check(program, folder):
    key_file, server = folder / "keys", Server(folder, "up")
    start_earlier(program, server)
    try:
        await server.ready()
        async with (
            ReplaceableAgent(program, folder, "a", server) as ingest,
            ReplaceableAgent(program, folder, "dvr", server) as recorder,
            aiohttp.ClientSession() as client,
        ):
            await asyncio.gather(ingest.online(), recorder.online())
            streams = [{"name": "cam", "sources": ["publish://"], "dvr": {}}]
            streams.append({"name": "off", "sources": [f"rtsp://admin:{PASSWORD}@127.0.0.1:9/x"], "disabled": True})
            revision = await declare(server, [{"name": "a"}, {"name": "dvr", "kind": "KIND_DVR"}], streams)
            await eventually(lambda: ingest.status("cam"))

            async def all_keys():
                config = await server.renderer.GetConfig(GetConfigRequest(streamer="a", min_revision=revision))
                return *await keys_of(server, revision), config.streams[0].peer_key

            async def goes_on(key):
                before = recorded_bytes(recorder)
                await eventually(lambda: recorded_bytes(recorder) > before)
                await has_frames(ingest.rtsp("cam"))
                assert (encoder.poll(), len(await eventually(lambda: spans(client, recorder, key)))) == (None, 1)

            released = archive, publish, _ = await all_keys()
            with pushing(folder, f"{ingest.rtsp('cam')}?token={publish}") as encoder:
                await goes_on(archive)
                await run_headend("key-file", "create", key_file)
                server.arguments += ["--key-file", key_file]
                await server.restart(15)
                await eventually(lambda: not any(PASSWORD.encode() in f.read_bytes() for f in server.data.glob("*.db")))
                assert await all_keys() == released
                await goes_on(archive)
                print("the upgrade encrypts the password, changes no key, and leaves one unbroken recording")

                revision = (await command(server, "rotate", "stream-keys", "cam", "--overlap", "0"))["revision"]
                archive, publish, _ = await all_keys()
                assert not {archive, publish} & set(released)
                await goes_on(archive)
                print("earlier agents take rotated keys, and the encoder and the recording go on")
        await server.stop()
        server.arguments = ["serve", "renderer", *server.arguments[1:-2]]
        start_earlier(program, server)
        assert await asyncio.to_thread(server.popen.wait, 60) == 2
        assert "the event log has format 2" in server.output()
        print("an earlier renderer stops at the encrypted topic")
    finally:
        await server.channel.close()
        server.popen.kill()
        server.popen.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    extend_path()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(check(parser.parse_args().program, Path(scratch)))
