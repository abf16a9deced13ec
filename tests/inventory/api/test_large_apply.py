"""Many streams are stored in batches, with the same outcome as one at a time."""

import random
from contextlib import closing

import pytest
from sqlalchemy import event, select

from headend.inventory.api.apply import Apply
from headend.inventory.storage.store import SCHEMA, Store
from headend.inventory.storage.streams import STREAMS
from headend.inventory.storage.tables import EDIT, STREAM
from headend.sql import bulk
from headend.sql.database import Database
from headend.v1.inventory_pb2 import ApplyRequest
from headend.v1.stream_pb2 import Stream


@pytest.fixture
async def store(database_url):
    with closing(Database(database_url)) as database:
        await database.write(SCHEMA.migrate)
        yield Store(database, clock=lambda: 1_000.5)


def stream(rng, name):
    dvr = rng.choice((None, {"retention": {"seconds": 60}}, {"retention": {"seconds": 600}}))
    private, labels = rng.choice((None, None, True)), rng.choice(([], ["a"]))
    return Stream(name=name, title=rng.choice(("", "Zürich" * 30)), labels=labels, dvr=dvr, private=private)


async def test_batches_store_and_publish_what_single_puts_and_deletes_do(store, monkeypatch):
    for name, value in {"ROWS_PER_BATCH": 7, "_FEW_ROWS": 3, "_MANY_ROWS": 10}.items():
        monkeypatch.setattr(bulk, name, value)
    rng, names = random.Random(19), [f"cam-{n}" for n in range(30)]

    def outcome(write, drafts, deleted, size):
        counts = [STREAMS.put(write, drafts[n : n + size]) for n in range(0, len(drafts), size)]
        for n in range(0, len(deleted), size):
            STREAMS.delete(write, deleted[n : n + size])
        totals = [sum(getattr(each, field) for each in counts) for field in ("created", "replaced", "unchanged")]
        rows = write.sql.execute(select(STREAM).order_by(STREAM.c.name)).all()
        return totals, rows, list(write.records.items()), sorted(write.edits)

    def both_ways(write):
        chosen = rng.sample(names, 27)
        drafts, deleted = [STREAMS.draft(stream(rng, name)) for name in chosen[:23]], chosen[23:]
        listed = set(write.sql.scalars(select(STREAM.c.name).where(STREAMS.listed)))
        deleted = [name for name in deleted if name in listed]
        write.sql.exec_driver_sql("SAVEPOINT singly")
        singly = outcome(write, drafts, deleted, 1)
        write.sql.exec_driver_sql("ROLLBACK TO singly")
        write.records.clear()
        write.edits.clear()
        assert outcome(write, drafts, deleted, 100) == singly
        assert write.records.items() <= dict(STREAMS.records(write.sql)).items()
        return singly[0], [(write.revision, *edit) for edit in singly[3]]

    rounds = [await store.write(both_ways) for _ in range(8)]
    assert all(map(sum, zip(*(totals for totals, _ in rounds), strict=True)))
    columns = (EDIT.c[name] for name in ("revision", "noun", "present_name", "old_settings", "new_settings"))
    remembered = await store.database.read(lambda sql: sql.execute(select(*columns)).all())
    assert sorted(map(tuple, remembered)) == [edit for _, edits in rounds for edit in edits]


@pytest.mark.parametrize("stored", [2, 124, 125, 400])
async def test_the_stored_streams_are_found_however_few_they_are(store, stored):
    drafts = [STREAMS.draft(Stream(name=f"cam-{n}")) for n in range(500)]
    await store.write(
        lambda write: STREAMS.put(write, [STREAMS.draft(Stream(name="cam-0", title="a")), *drafts[1:stored]])
    )
    counts = await store.write(lambda write: STREAMS.put(write, drafts))
    assert (counts.created, counts.replaced, counts.unchanged) == (500 - stored, 1, stored - 1)


async def test_a_large_apply_takes_few_statements_and_an_unchanged_one_fetches_no_stream(store):
    async def statements(priority, **options):
        apply, run = Apply(), []
        apply.add(ApplyRequest(streams=[{"name": f"cam-{n}", "priority": priority} for n in range(2_500)], **options))

        def work(write):
            event.listen(write.sql, "before_cursor_execute", lambda _, __, text, *rest: run.append((text, rest[-1])))
            return apply.store(write)

        counts = (await store.write(work)).streams
        assert len(run) < 50
        assert not any(row_by_row for _, row_by_row in run)
        return counts, " ".join(text for text, _ in run)

    assert (await statements(0))[0].created == 2_500
    counts, text = await statements(0, prune=True)
    assert (counts.unchanged, "inventory_stream.settings" in text, "INSERT" in text) == (2_500, False, False)
    counts, text = await statements(1, as_updates=True)
    assert (counts.replaced, "inventory_stream.settings" in text) == (2_500, True)
