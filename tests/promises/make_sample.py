"""Runs a small cluster, and keeps all that it stored: `python -m tests.promises.make_sample NAME`.

Run it when a stored format changes. Never change or remove a sample of a released format.
"""

import asyncio
import json
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from tests.promises.sample import SAMPLES, SOURCE, answers_of
from tests.support.operations import submit, succeed
from tests.support.processes import running_up
from tests.support.programs import extend_path
from tests.support.video import Agent, Camera, declare

FOR_EVER = {"retention": f"{36_500 * 86_400}s"}
CLIP = "store://local/clips/clip.mp4"


async def fill(folder):
    async with running_up(folder, "--encodes", "0") as server, Agent(folder, "a", server) as agent:
        async with Camera(folder) as camera:
            cam = {"name": "gate/cam", "title": "Tor, 北门", "sources": [camera.rtsp], "dvr": FOR_EVER}
            waiting = {"name": "waiting", "sources": [SOURCE], "labels": ["required_gpu"], "transcode": {"height": 720}}
            await declare(
                server, [{"name": "a", "labels": ["east"]}, {"name": "e", "kind": "KIND_EDGE"}], [cam, waiting]
            )
            await agent.live("gate/cam")
            start = datetime.now(UTC).timestamp()
            times = {"from": start, "to": start + 1.5}
            clip = await succeed(server, "archive.export", stream="gate/cam", destinationUri=CLIP, **times)
        await declare(server, streams=[cam | {"sources": [SOURCE]}])
        await agent.failing("gate/cam", "127.0.0.1:9")
        await succeed(server, "blob.metadata.create", blobUri=CLIP, blobMetadata={"match": "final"})
        published = await succeed(
            server, "mediaservices.locator.create", containerUri="store://local/clips", streamingPolicyName="aes128"
        )
        encode = {"inputs": [{"blobUri": CLIP}], "outputContainer": "store://local/encodes"}
        await submit(server, "encode.create", "queued", transformName="H264SingleBitrateSD", **encode)
        expected = {"answers": await answers_of(server), "recorded": times, "gaps": clip["gaps"]}
        expected["published"] = published["hlsUri"].removeprefix(f"http://{server.http}")
        await agent.stop()
        await server.stop()
    return server.data, agent, expected


def dump(database):
    with closing(sqlite3.connect(database)) as sql:
        marks = [
            f"PRAGMA {n} = {sql.execute(f'PRAGMA {n}').fetchone()[0]};" for n in ("application_id", "user_version")
        ]
        return "\n".join([*marks, *sql.iterdump(), ""])


def main(name):
    extend_path()
    (sample := SAMPLES / name).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        data, agent, expected = asyncio.run(fill(Path(folder)))
        (sample / "data").mkdir()
        with tarfile.open(sample / "data/store.tar", "w", format=tarfile.GNU_FORMAT) as store:  # git keeps no times
            store.add(
                data / "store", "store", filter=lambda file: file.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )
        for database in data.glob("*.db"):
            (sample / "data" / f"{database.name}.sql").write_text(dump(database))
        shutil.copytree(agent.archive, sample / agent.archive.name)
        (sample / agent.data.name).mkdir()
        shutil.copy(agent.data / "config", sample / agent.data.name)
    (sample / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
