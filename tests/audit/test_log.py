"""Inventory's side of the audit log, on both databases."""

import time

import grpc
import pytest
from sqlalchemy import select

from headend.audit.records import link_id, new_record, on_behalf_of
from headend.inventory.storage import audit_log
from headend.inventory.storage.store import Write
from headend.inventory.storage.tables import AUDIT
from headend.sql.database import Database
from headend.v1.audit_pb2 import Actor
from headend.v1.inventory_pb2 import CreateStreamRequest
from tests.access.rig import ADMIN, serving
from tests.audit.rig import Person
from tests.support.waiting import eventually


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    return tmp_path / "inventory.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
async def port(tmp_path, database_url):
    async with serving(tmp_path, "inventory", database=database_url) as port:
        yield await port.ready()


@pytest.fixture
def admin(port):
    return Person(port.using(ADMIN).channel)


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as error:
        await call
    return error.value.code().name


async def test_a_write_and_its_record_commit_together_and_once(admin, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Write, "audit", lambda *_: 1 / 0)
        assert await refusal(admin("CreateStream", stream={"name": "cam"})) == "INTERNAL"
    with monkeypatch.context() as patch:
        patch.setattr(Write, "remember_edits", lambda *_: 1 / 0)  # which follows the record
        assert await refusal(admin("CreateStream", stream={"name": "cam"})) == "INTERNAL"
    assert (await admin.records(), (await admin("ListStreams")).total_size) == ([], 0)

    for _ in range(2):
        await admin("CreateStream", stream={"name": "cam"}, request_id="once")
    assert await refusal(admin("CreateStream", stream={"name": "cam"})) == "ALREADY_EXISTS"
    await admin("Apply", streams=[{"name": "cam"}])
    await admin("RenameStream", name="cam", new_name="other", validate_only=True)
    await admin("ReportStatus", streamer="newcomer")
    assert [(record.action, record.actor.name or record.actor.token_id) for record in await admin.records()] == [
        ("streamer.announce", "newcomer"),
        ("stream.create", "bootstrap"),
    ]


async def test_filters_and_pages_find_each_record_once(admin):
    await admin("Apply", streams=[{"name": f"shop/{n:02}"} for n in range(50)])
    applied = await admin.record(stream="shop/49")
    assert (len(applied.streams), applied.stream_count, applied.details) == (20, 50, {"created": "50"})
    actors = [Actor(name=name, token_id=f"id{n}") for n, name in enumerate(["Åsa", "100%", "Bo"] * 3)]
    records = [new_record(actor, "link.create", f"link{n}", ["shop/01"]) for n, actor in enumerate(actors)]
    for record in records:
        record.event_time.FromSeconds(1_800_000_000 - 10**8)
    for _ in range(2):
        await admin("AppendAuditRecords", records=records)

    async def count(**filters):
        return len(await admin.records(**filters))

    assert [await count(stream=name) for name in ("shop/01", "shop/4", "SHOP/49")] == [10, 0, 0]
    assert [await count(actor=text) for text in ("åS", "%", "id4", "id")] == [3, 3, 1, 0]
    assert [await count(action=text) for text in ("link", "link.create", "lin", "l_nk")] == [9, 9, 0, 0]
    then = records[0].event_time
    assert [await count(start_time=then), await count(end_time=then), await count(target="link3")] == [10, 0, 1]
    paged, token = [], ""
    while (page := await admin("ListAuditRecords", page_size=4, page_token=token)).next_page_token:
        paged, token = [*paged, *page.records], page.next_page_token
    assert [*paged, *page.records] == await admin.records()
    for bad in ({"page_token": token, "action": "link"}, {"actor": "\0"}, {"start_time": {"seconds": 2**62}}):
        assert await refusal(admin.records(**bad)) == "INVALID_ARGUMENT"


async def test_only_an_admin_speaks_for_another_and_a_streamer_reports_only_downloads(port, admin):
    operator, streamer = await port.token("OPERATOR"), await port.token("STREAMER", "a")
    claim = [on_behalf_of(Actor(name="someone else"))]
    await port.using(operator.secret).CreateStream(CreateStreamRequest(stream={"name": "cam"}), metadata=claim)
    assert (await admin.record(stream="cam")).actor == Actor(role="operator", token_id=operator.token.id)

    agent, link = Person(port.using(streamer.secret).channel), link_id("a link")
    await admin("AppendAuditRecords", records=[new_record(Actor(name="Bo"), "link.create", link, ["cam"])])
    other = new_record(Actor(name="someone else"), "stream.delete", link, ["cam"])
    assert await refusal(agent("AppendAuditRecords", streamer="a", records=[other])) == "PERMISSION_DENIED"
    other.action, other.event_time.seconds = "footage.download", 1_000  # its clock was never set
    await agent("AppendAuditRecords", streamer="a", records=[other], send_time={"seconds": 1_060})
    stored = await admin.record(action="footage")
    assert (stored.actor, stored.reporter_id) == (Actor(name="Bo", via=f"link {link}"), streamer.token.id)
    assert stored.streamers == ["a"]
    assert stored.event_time.seconds == pytest.approx(time.time() - 60, abs=30)


async def test_a_change_is_put_down_only_to_an_edit_that_can_have_caused_it(admin):
    await admin("CreateStreamer", streamer={"name": "a"})
    created = (await admin("CreateStream", stream={"name": "cam"})).revision
    limited = (await admin("UpdateStreamer", streamer={"name": "a", "limits": {"streams": 0}})).revision
    await admin("UpdateStream", stream={"name": "cam", "title": "Door"})
    now = int(time.time()) + 1

    async def origins(*changes):
        listed = [
            {"stream": "cam", "streamer": name, "role": "ROLE_INGEST", "action": f"ACTION_{action}"}
            | {"cause": f"CAUSE_{cause}", "change_time": {"seconds": now + after}}
            for after, action, name, cause in changes
        ]
        return [each.revision for each in (await admin("ExplainChanges", stream="cam", changes=listed)).origins]

    outage = (0, "ADD", "b", "DEMAND"), (1, "REMOVE", "b", "STREAMER_OFFLINE"), (2, "ADD", "b", "DEMAND")
    assert await origins(*outage) == [created, 0, 0]
    assert await origins((0, "ADD", "b", "STREAM_LIMIT"), (0, "REMOVE", "a", "STREAM_LIMIT")) == [limited] * 2
    for unrelated in (
        (7_200, "STREAM_LIMIT"),
        (-600, "STREAM_LIMIT"),
        (0, "CPU_LIMIT"),
        (0, "DRAIN"),
        (0, "REBALANCE"),
    ):
        assert await origins((unrelated[0], "REMOVE", "a", unrelated[1])) == [0], unrelated


async def test_records_are_forgotten_after_400_days(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr(audit_log, "FORGET_AT_ONCE", 2)
    records = [new_record(Actor(), "link.create", str(days)) for days in (399, 401, 402, 403)]
    for record in records:
        record.event_time.seconds -= int(record.target) * 86_400
    async with serving(tmp_path, "inventory", database=database_url) as port:
        await Person((await port.ready()).using(ADMIN).channel)("AppendAuditRecords", records=records)
    database = Database(database_url)

    async def only_the_youngest():
        return await database.read(lambda sql: sql.scalars(select(AUDIT.c.target)).all()) == ["399"]

    async with serving(tmp_path, "inventory", database=database_url):
        await eventually(only_the_youngest)
    database.close()
