"""Tables of the first release, with rows in them, come up to date on both databases."""

from sqlalchemy import insert

from headend.inventory.storage.store import SCHEMA
from headend.inventory.storage.tables import STREAM
from headend.sql.database import Database
from headend.v1 import edits_pb2 as edits
from headend.v1 import inventory_pb2 as api
from headend.v1.stream_pb2 import Stream
from tests.support.inventory import running_inventory


async def test_a_stream_of_format_1_can_be_shortened_renamed_held_and_put_back(database_url, events):
    settings = Stream(name="cam", dvr={"retention": {"seconds": 7200}}).SerializeToString()
    row = {"name": "cam", "namespace": "", "labels": "\n", "search": "cam\n", "settings": settings}
    database = Database(database_url)
    await database.write(lambda sql: SCHEMA.run_migrations(sql, up_to=1))
    await database.write(
        lambda sql: sql.execute(insert(STREAM).values(**row, revision=0, create_time=1, update_time=1))
    )
    database.close()

    async with running_inventory(database_url, events) as inventory:
        shorter = api.ApplyRequest(streams=[{"name": "cam", "dvr": {"retention": {"seconds": 3600}}}])
        shortened = await inventory.Apply(iter([shorter]))
        await inventory.RenameStream(edits.RenameStreamRequest(name="cam", new_name="door"))
        door = api.GetStreamRequest(name="door")
        assert (await inventory.GetStream(door)).pending_retention.kept.seconds == 7200
        hold = {"stream": "cam", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}}
        assert (await inventory.CreateHold(api.CreateHoldRequest(hold=hold))).hold.stream == "door"
        await inventory.Undo(edits.UndoRequest(revision=shortened.revision))
        found = await inventory.GetStream(door)
    assert (found.stream.dvr.retention.seconds, found.HasField("pending_retention")) == (7200, False)
