"""Backup and restore, with the commands of the manual."""

import os
import shutil

import pytest

from tests.faults.rig import (
    TIMEOUT,
    UNBRAKED,
    apply,
    cameras,
    delivered,
    health_says,
    running,
    stream_names,
    working_fleet,
)
from tests.support.fleet import embedded, separate
from tests.support.manual import blocks, run_shell
from tests.support.programs import require
from tests.support.waiting import eventually


def command(words):
    [found] = [text for _, text in blocks("docs/failures.md") if words in text]
    return found


def deletions(config):
    return {name: stream.retention for name, stream in config.streams.items() if stream.retention.WhichOneof("rule")}


async def edit_and_stop(plane, fleet):
    """Edits that the backup lacks. Forgetting either would cost recordings."""
    streams = cameras(7)
    streams[0]["dvr"] = {"retention": "30d"}
    await apply(plane, fleet, streams)
    await eventually(lambda: "cam-6" in running(fleet))
    await delivered(plane, fleet, "forgotten")
    assert await plane.inventory.stop() == 0
    return {name: streamer.watch.config for name, streamer in fleet.items()}


async def converge_and_approve(plane, fleet, before):
    await plane.inventory.ready()
    await health_says(plane.inventory, "degraded", "approve-cleanup --all")
    await delivered(plane, fleet, "after-the-restore")
    assert (
        running(fleet) == await stream_names(plane.inventory) == {f"cam-{i}" for i in range(6)} | {"after-the-restore"}
    )
    await eventually(lambda: any(streamer.roles.get("cam-6") == "dvr_cleanup" for streamer in fleet.values()))
    for name, streamer in fleet.items():
        kept = before[name].streams.keys() - {"cam-6", "forgotten"}
        for config in streamer.configs[streamer.configs.index(before[name]) + 1 :]:
            assert kept <= config.streams.keys()
            assert config.version == before[name].version or not deletions(config)

    await run_shell(command("approve-cleanup"), env=os.environ | {"HEADEND_SERVER": plane.inventory.address})
    recorded = {f"cam-{i}" for i in range(7)}
    await eventually(lambda: {n for s in fleet.values() for n in deletions(s.watch.config)} == recorded, TIMEOUT)
    await health_says(plane.inventory, "ok")


async def test_a_restored_postgresql_database_is_noticed_converges_and_deletes_nothing_unasked(
    tmp_path, backends, postgres_url
):
    require("pg_dump")
    shell = {"cwd": tmp_path, "env": os.environ | {"HEADEND_DATABASE": postgres_url}}
    async with separate(tmp_path, *UNBRAKED, *backends) as plane, working_fleet(plane) as fleet:
        await run_shell(command("pg_dump"), **shell)
        before = await edit_and_stop(plane, fleet)
        await run_shell(command("pg_restore"), **shell)
        plane.inventory.start()  # without --restored: the topic gives it away
        await converge_and_approve(plane, fleet, before)


@pytest.mark.long
async def test_a_lost_data_folder_is_restored_converges_and_deletes_nothing_unasked(tmp_path):
    require("sqlite3")
    async with embedded(tmp_path, *UNBRAKED) as plane, working_fleet(plane) as fleet:
        shell = {"cwd": tmp_path, "env": os.environ | {"HEADEND_DATA": str(plane.inventory.data)}}
        await run_shell(command(".backup"), **shell)
        before = await edit_and_stop(plane, fleet)
        shutil.rmtree(plane.inventory.data)
        await run_shell(command(".restore"), **shell)
        plane.inventory.arguments.append("--restored")
        plane.inventory.start()
        await converge_and_approve(plane, fleet, before)
