"""A list's total is exact after any write through any replica, and a page does not count the streams again."""

import random
from contextlib import suppress

import grpc
from sqlalchemy import Engine, create_engine, event

from headend.inventory.api import selection
from headend.inventory.storage import edit_log
from headend.v1 import inventory_pb2 as api
from tests.inventory.api.test_undo import apply, rename, undo
from tests.support.inventory import running_inventory

FILTERS = {
    "": lambda stream: True,
    "labels=x": lambda stream: "x" in stream.labels,
    "disabled=true": lambda stream: stream.disabled,
}


async def test_totals_and_pages_are_exact_after_every_kind_of_write(inventory, database_url, events, monkeypatch):
    monkeypatch.setattr(selection, "_ROWS_PER_SCAN", 3)
    rng, revision = random.Random(1), 1

    def name():
        return f"cam{rng.randrange(12)}"

    def some_streams():
        names = {name() for _ in range(rng.randint(1, 6))}
        return [{"name": each, "labels": rng.sample("xy", 1), "disabled": rng.random() < 0.5} for each in sorted(names)]

    async with running_inventory(database_url, events) as other:
        for _ in range(25):
            with suppress(grpc.aio.AioRpcError):
                match rng.randrange(7):
                    case 0 | 1 | 2:
                        revision = await apply(other, *some_streams(), prune=rng.random() < 0.2)
                    case 3:
                        revision = (await other.DeleteStream(api.DeleteStreamRequest(name=name()))).revision
                    case 4:
                        revision = await rename(other, name(), name())
                    case 5:
                        await undo(other, revision)
                    case 6:
                        await apply(other, streamers=[{"name": name()}])
            everything = (await inventory.ListStreams(api.ListStreamsRequest())).streams
            for text, holds in FILTERS.items():
                wanted, listed = [each.name for each in everything if holds(each)], []
                request = api.ListStreamsRequest(filter=text, page_size=4)
                while not listed or request.page_token:
                    listed.append(page := await inventory.ListStreams(request))
                    request.page_token = page.next_page_token
                assert [each.name for page in listed for each in page.streams] == wanted
                assert {page.total_size for page in listed} == {len(wanted)}


async def test_streams_are_counted_again_only_when_the_log_of_edits_cannot_tell(tmp_path, events, monkeypatch):
    counts = []

    def note(_connection, _cursor, statement, *_):
        if statement.startswith("SELECT count(*)") and "FROM inventory_stream " in statement:
            counts.append(statement)

    async def total():
        counts.clear()
        return (await inventory.ListStreams(api.ListStreamsRequest(page_size=1))).total_size, len(counts)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        async with running_inventory(tmp_path / "inventory.db", events) as inventory:
            await apply(inventory, {"name": "a"}, {"name": "b"})
            assert [await total(), await total()] == [(2, 1), (2, 0)]
            await apply(inventory, {"name": "c"})
            assert await total() == (3, 0)
            await apply(inventory, {"name": "d"})
            await apply(inventory, {"name": "e"})
            monkeypatch.setattr(edit_log, "MAX_REMEMBERED_EDITS", 1)
            engine = create_engine(f"sqlite:///{tmp_path / 'inventory.db'}")
            with engine.begin() as sql:
                edit_log.forget_old_edits(sql, 0)
            engine.dispose()
            assert await total() == (5, 1)
    finally:
        event.remove(Engine, "before_cursor_execute", note)
