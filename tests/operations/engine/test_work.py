"""Leases, lanes, deadlines and cancelling, on both databases."""

import asyncio
from contextlib import closing

import grpc
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event

from headend.operations.engine import retries
from headend.operations.engine.admission import accept
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.protocol import Request
from headend.operations.storage import operation_store
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.tables import METADATA, OPERATION, SCHEMA
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.v1 import operations_pb2 as api
from tests.operations.conftest import Chore
from tests.support.operations import fail, outcome, run, submit, succeed
from tests.support.waiting import eventually


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    return tmp_path / "operations.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


def hanging(times=None, site=None, name="slow"):
    """Announces itself, then hangs: always, or in its first runs."""

    async def chore(job):
        await job.announce()
        if times is None or site.runs[name] <= times:
            await asyncio.Event().wait()

    return chore


async def test_the_migrations_make_the_tables_that_the_code_declares(database_url):
    database = Database(database_url)
    await database.write(lambda sql: SCHEMA.run_migrations(sql, up_to=SCHEMA.version))
    options = {"version_table": "operations_schema"}
    found = await database.read(lambda sql: compare_metadata(MigrationContext.configure(sql, opts=options), METADATA))
    database.close()
    assert found == []


async def test_workers_share_the_load_and_a_request_sent_twice_is_done_once(site):
    takers = set()

    async def note_taker(job):
        takers.add(id(job.dependencies))
        await eventually(lambda: len(takers) == 2)

    nodes, names = [await site.start(), await site.start()], [f"r{n}" for n in range(40)]
    site.chores = dict.fromkeys(names, note_taker)
    await asyncio.gather(*(submit(node, "test.short", name, choreName=name) for name in names for node in nodes))
    for name in names:
        assert (await outcome(nodes[0], name)).types == ["acknowledge", "test.short.success"]
    assert site.runs == dict.fromkeys(names, 1)


async def test_a_large_batch_takes_few_statements_and_marks_its_duplicates(database_url):
    def request(name, source="mam"):
        return Request(str(name), source, "request.blob.delete", "1.0", "", {"operationContext": {}}), ""

    def counting(sql):
        event.listen(sql.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    with closing(Database(database_url)) as database:
        await database.write(SCHEMA.migrate)
        store, statements = operation_store.OperationStore(database, Outbox(topics=True)), []
        await accept(store, [request("old")])
        await database.write(counting)
        accepted = await accept(store, [request("old"), request("old", "other"), *map(request, [*range(300), 0])])
    assert [(each.operation.source, each.operation.id, each.duplicate) for each in accepted] == [
        ("mam", "old", True),
        ("other", "old", False),
        *(("mam", str(n), False) for n in range(300)),
        ("mam", "0", True),
    ]
    assert len(statements) < 15


async def test_long_work_delays_no_short_request_and_is_canceled_running_or_queued(site):
    node, site.chores["slow"] = await site.start(), hanging()
    for name in ("running", "queued"):
        await submit(node, "test.long", name, choreName="slow")
        await eventually(lambda: site.runs["slow"])
    await succeed(node, "test.short")
    await node.operations.CancelOperation(api.CancelOperationRequest(id="queued"))
    assert (await run(node, "operation.cancel", id="running")).types[-1] == "operation.cancel.success"
    assert (await outcome(node, "running")).types == ["acknowledge", "test.long.scheduled", "test.long.canceled"]
    assert (await outcome(node, "queued")).types == ["acknowledge", "test.long.canceled"]
    assert site.runs["slow"] == 1


async def test_what_has_ended_cannot_be_canceled(site):
    node = await site.start()
    await outcome(node, await submit(node, "test.short", "done"))
    assert "already succeeded" in await fail(node, "operation.cancel", "conflict", id="done")
    assert "no operation" in await fail(node, "operation.cancel", "not_found", id="never")
    with pytest.raises(grpc.aio.AioRpcError, match="already succeeded"):
        await node.operations.CancelOperation(api.CancelOperationRequest(id="done"))


@pytest.mark.parametrize("how", ["crash", "hand back"])
async def test_another_worker_finishes_the_work_and_repeats_no_response(site, how):
    first = await site.start(lease_seconds=1 if how == "crash" else 600, finish_seconds=0.01)
    site.chores["slow"] = hanging(1, site)
    await submit(first, "test.long", "job", choreName="slow")

    async def announced():
        return len((await first.operations.GetOperation(api.GetOperationRequest(id="job"))).events) == 2

    await eventually(announced)
    second = await site.start()
    first.running.cancel() if how == "crash" else await first.service.finish()
    assert (await outcome(second, "job")).types == ["acknowledge", "test.long.scheduled", "test.long.success"]
    assert site.runs["slow"] == 2


async def test_a_worker_that_has_lost_its_lease_cannot_end_the_operation(site):
    node, database, woken = await site.start(encodes=2), Database(site.url), asyncio.Event()

    async def chore(job):
        if site.runs["slow"] == 1:
            with pytest.raises(asyncio.CancelledError):
                await asyncio.Event().wait()
            woken.set()  # it was told to stop, and claims success all the same
        else:
            await woken.wait()
            await job.announce("second")

    async def taken_over():
        await database.write(lambda sql: sql.execute(OPERATION.update().where(OPERATION.c.lease == 1), {"due_time": 0}))
        return site.runs["slow"] == 2

    site.chores["slow"] = chore
    await submit(node, "test.long", "job", choreName="slow")
    await eventually(taken_over)
    database.close()
    assert (await outcome(node, "job")).types == ["acknowledge", "test.long.second", "test.long.success"]


async def test_work_ends_at_its_deadline_or_when_it_shows_no_progress(site, monkeypatch):
    async def waiting(job):
        raise NotYetError("the tide", ["it is low"])

    monkeypatch.setattr(retries, "MAX_FAILED_ATTEMPTS", 1)
    node, site.chores = await site.start(stall_seconds=1), {"slow": hanging(), "waiting": waiting}
    late, waited, stalled = await asyncio.gather(
        run(node, "test.short", choreName="slow", deadlineSeconds=0.1),
        run(node, "test.short", choreName="waiting", deadlineSeconds=0.8),
        run(node, "test.short", choreName="slow"),
    )
    assert [each.data["code"] for each in (late, waited, stalled)] == ["deadline_exceeded"] * 2 + ["stalled"]
    assert (waited.data["details"], waited.data["retryable"]) == (["it is low"], True)


async def test_a_transient_failure_is_tried_again_and_a_bug_tells_no_secret(site):
    async def flaky(job):
        if site.runs["flaky"] == 1:
            raise OperationError(Code.UNAVAILABLE, "the store does not answer")

    async def broken(job):
        raise KeyError("hunter2")

    node, site.chores = await site.start(), {"flaky": flaky, "broken": broken}
    await succeed(node, "test.short", choreName="flaky")
    done = await run(node, "test.short", choreName="broken")
    assert (done.data["code"], site.runs) == ("internal", {"flaky": 2, "broken": 1})
    assert "hunter2" not in str(done.events)
    assert done.data["logRecordUrl"] == f"https://traces.example/{done.data['logRecordId']}"
    assert {"logEventId", "logEventMessage", "eventHandlerClassName", "handlerId", "details"} <= done.data.keys()


@pytest.mark.parametrize("stored", [False, True], ids=["before the commit", "after the commit"])
async def test_a_short_outage_of_the_database_loses_no_work_and_no_response(site, monkeypatch, stored):
    write, outages = Database.write, []

    async def unreliable(database, work):
        if outages and "record" in getattr(work, "__qualname__", ""):
            if stored:
                await write(database, work)
            raise outages.pop()
        return await write(database, work)

    async def chore(job):
        for step in (job.announce, lambda: job.progress(40)):
            outages.append(DatabaseDownError("gone"))
            await step()

    monkeypatch.setattr(Database, "write", unreliable)
    monkeypatch.setattr(operation_store, "_RETRY_SECONDS", 0)
    node, site.chores["slow"] = await site.start(), chore
    done = await run(node, "test.long", choreName="slow")
    assert done.types == ["acknowledge", *(f"test.long.{step}" for step in ("scheduled", "processing", "success"))]
    assert (site.runs["slow"], outages) == (1, [])


async def test_health_tells_of_an_outage_of_the_database_while_it_lasts(site, monkeypatch):
    async def down(database, work):
        raise DatabaseDownError("the database does not answer")

    node = await site.start()
    with monkeypatch.context() as patch:
        patch.setattr(Database, "read", down)
        await eventually(lambda: node.service.health().problems == ("the database does not answer",))
    await eventually(lambda: not node.service.health().problems)


async def test_outages_that_are_far_apart_do_not_add_up_to_end_a_long_wait(site, monkeypatch):
    async def looking(job):
        if site.runs["slow"] == 2:
            raise NotYetError("the tide")
        if site.runs["slow"] < 4:
            raise OperationError(Code.UNAVAILABLE, "the store does not answer")

    monkeypatch.setattr(retries, "MAX_FAILED_ATTEMPTS", 2)
    monkeypatch.setattr(retries, "_FIRST_PAUSE_SECONDS", 0)
    node, site.chores["slow"] = await site.start(), looking
    await succeed(node, "test.short", choreName="slow")


async def test_a_bug_in_a_check_or_in_the_notes_ends_one_operation_and_not_the_worker(site, monkeypatch):
    async def scribbling(job):
        job.notes["kept"] = object()
        raise NotYetError("the tide")

    node, site.chores["notes"] = await site.start(), scribbling
    await fail(node, "test.short", "internal", choreName="notes")
    with monkeypatch.context() as patch:
        patch.setattr(Chore, "read", lambda given: 1 / 0)
        await fail(node, "test.short", "internal")
    await succeed(node, "test.short")


async def test_operations_are_listed_in_pages_and_forgotten_when_old(site, monkeypatch):
    node, site.chores["slow"] = await site.start(), hanging()
    await submit(node, "test.long", "open", choreName="slow")
    for name in "abc":
        await outcome(node, await submit(node, "test.short", name))

    async def listed(**request):
        page = await node.operations.ListOperations(api.ListOperationsRequest(**request))
        return [operation.id for operation in page.operations], page.next_page_token

    first, token = await listed(filter="state = succeeded", page_size=2)
    assert (first, await listed(filter="state = succeeded", page_token=token)) == (["c", "b"], (["a"], ""))
    assert await listed(filter="PEN") == await listed(filter="t.lo") == (["open"], "")
    monkeypatch.setattr(operation_store, "KEEP_SECONDS", 0)
    await site.start()

    async def forgotten():
        return await listed() == (["open"], "")

    await eventually(forgotten)
