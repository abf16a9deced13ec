"""Tokens stop counting when they expire, and people's when a server is cut off from revocations."""

import time
from contextlib import closing, suppress
from datetime import timedelta

import grpc
import pytest

from headend.access.keyring import Keyring
from headend.eventlog.sqlite import SqliteLog
from headend.inventory.auth.tokens import live_records
from headend.inventory.storage.tables import TOKEN
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.v1 import inventory_pb2 as api
from headend.v1.clients_pb2 import ListChannelsRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest, WatchAssignmentsRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from headend.v1.streamer_pb2 import Streamer
from tests.access.rig import ADMIN, ends_as, outcome, serving
from tests.support.processes import run_headend


async def end_of(watch):
    with suppress(grpc.aio.AioRpcError):
        while await watch.read():
            pass
    return (await watch.code()).name, await watch.details()


async def test_an_expired_token_is_refused_and_its_watch_ends(tmp_path):
    async with serving(tmp_path, "inventory", "placement") as port:
        made = await (await port.ready()).token("READ_ONLY", expire_time={"seconds": (expiry := int(time.time()) + 2)})
        reader = port.using(made.secret)
        code, why = await end_of(reader.WatchAssignments(WatchAssignmentsRequest()))
        assert (code, why[:20]) == ("UNAUTHENTICATED", "the token expired at")
        assert time.time() > expiry - 0.1
        await ends_as("UNAUTHENTICATED", lambda: reader.GetCaller(api.GetCallerRequest()))
        assert list((await port.using(ADMIN).ListTokens(api.ListTokensRequest())).tokens) == [made.token]


@pytest.mark.long
async def test_the_command_warns_of_what_outlasts_an_admin(tmp_path):
    async def create(token, *arguments):
        done = await run_headend("token", "create", *arguments, "--server", port.target.address, "--token", token)
        assert done.returncode == 0, done.stderr
        return done

    async with serving(tmp_path, "inventory") as port:
        await port.ready()
        made = await create(ADMIN, "admin", "--expires", "2h")
        assert ("can make tokens that do not" in made.stderr, "outlasts" in made.stderr) == (True, False)
        for flags, outlasts in [(["--json"], True), (["--expires", "3h"], True), (["--expires", "1h"], False)]:
            done = await create(made.stdout.strip(), "operator", *flags)
            assert ("outlasts the token that made it" in done.stderr) == outlasts, flags


async def test_limits_that_make_no_sense_are_refused(tmp_path):
    async with serving(tmp_path, "inventory") as port:
        await port.ready()
        for role, limits, field in [
            ("VIEWER", {}, "token.streams"),
            ("OPERATOR", {"streams": ["a/*"]}, "token.streams"),
            ("VIEWER", {"streams": ["a", ""]}, "token.streams[1]"),
            ("VIEWER", {"streams": ["shops/12/"]}, "token.streams[0]"),
            ("VIEWER", {"streams": ["shops/{1,2}/*"]}, "token.streams[0]"),
            ("VIEWER", {"streams": [f"s{n}" for n in range(101)]}, "the limit is 100"),
            ("ADMIN", {"expire_time": {}}, "token.expire_time"),
            ("ADMIN", {"expire_time": {"seconds": 2**62}}, "token.expire_time"),
        ]:
            with pytest.raises(grpc.aio.AioRpcError) as raised:
                await port.token(role, **limits)
            assert (raised.value.code().name, field in raised.value.details()) == ("INVALID_ARGUMENT", True), limits


@pytest.mark.parametrize("source", ["event log", "database"])
async def test_a_server_that_is_cut_off_refuses_people_and_serves_video(tmp_path, monkeypatch, source):
    async def down(*_):
        raise DatabaseDownError("the database is down")

    keyring = Keyring(ADMIN, revocation_timeout=timedelta(hours=1))
    own = ("placement", "renderer", *(["inventory"] if source == "database" else []))
    async with serving(tmp_path, "inventory") as inventory:
        await (
            (await inventory.ready())
            .using(ADMIN)
            .CreateStreamer(api.CreateStreamerRequest(streamer=Streamer(name="a")))
        )
        person, machine = (await inventory.token("READ_ONLY")).secret, (await inventory.token("STREAMER", "a")).secret
        viewer = {"text": (await inventory.token("VIEWER", streams=["*"])).secret}
        async with serving(tmp_path, *own, keyring=keyring) as port:
            reader, streamer = port.using(person), port.using(machine)
            await ends_as("OK", lambda: streamer.GetConfig(GetConfigRequest(streamer="a")))
            watch = reader.WatchAssignments(WatchAssignmentsRequest())
            await watch.read()
            with monkeypatch.context() as patch:
                if source == "database":
                    patch.setattr(Database, "read", down)
                else:
                    patch.setattr(SqliteLog, "reachable", False)
                await ends_as(
                    "UNAVAILABLE",
                    lambda: port.using("a-token-that-may-exist").ListAssignments(ListAssignmentsRequest()),
                )
                assert await outcome(reader.ListAssignments(ListAssignmentsRequest())) == "OK"
                keyring._confirmed -= 3_601
                code, why = await end_of(watch)
                assert (code, "cut off from revocations" in why) == ("UNAVAILABLE", True)
                assert await outcome(reader.ListAssignments(ListAssignmentsRequest())) == "UNAVAILABLE"
                assert await outcome(streamer.GetConfig(GetConfigRequest(streamer="a"))) == "OK"
                assert await outcome(port.using(ADMIN).ListAssignments(ListAssignmentsRequest())) == "OK"
                # A console finds streams for viewers with a read-only token.
                assert (await reader.ListChannels(ListChannelsRequest())).refusal_status == 0
                assert (await reader.ListChannels(ListChannelsRequest(credential=viewer))).refusal_status == 503
            await ends_as("OK", lambda: reader.ListAssignments(ListAssignmentsRequest()))


async def test_a_limited_token_has_no_hash_where_the_first_release_looks_for_one(tmp_path):
    async with serving(tmp_path, "inventory") as port:
        plain = await (await port.ready()).token("READ_ONLY")
        await port.token("ADMIN", expire_time={"seconds": 4 * 10**9})
        await port.token("VIEWER", streams=["*"])
        await port.token("OPERATOR")
        await port.token("ORCHESTRATOR")
    with closing(Database(tmp_path / "inventory.db")) as database:
        rows = await database.read(lambda sql: sql.execute(TOKEN.select()).all())
        records = await database.read(lambda sql: dict(live_records(sql)))
    assert {row.role for row in rows} == {"admin", "read-only"}
    assert [row.id for row in rows if row.sha256] == [plain.token.id]
    assert [name for name, record in records.items() if record.sha256] == [plain.token.id]
