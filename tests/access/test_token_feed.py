"""The task that follows tokens, on each of its sources."""

from contextlib import AsyncExitStack

import pytest

from headend.access.keyring import Keyring
from headend.access.token_feed import LogTokenFeed
from headend.cli.flags.serving import Hosting
from headend.cli.hosting import assembly
from headend.eventlog.sqlite import SqliteLog
from headend.serving.service import READING_TOKENS
from headend.tasks.supervision import background
from headend.v1.inventory_pb2 import RevokeTokenRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest
from tests.access.rig import ADMIN, ends_as, serving
from tests.support.waiting import eventually


@pytest.mark.parametrize("services", [("placement",), ("inventory", "placement")], ids=["event log", "database"])
async def test_a_feed_that_dies_on_a_revocation_is_logged_and_restarted_and_then_honours_it(tmp_path, caplog, services):
    async with serving(tmp_path, "inventory") as inventory:
        made = await (await inventory.ready()).token("READ_ONLY")
        async with serving(tmp_path, *services) as port:
            reader, stranger = port.using(made.secret), port.using("a-token-that-may-exist")
            await ends_as("OK", lambda: reader.ListAssignments(ListAssignmentsRequest()))

            def broken(*_, **__):
                raise KeyError("a bug")

            port.keyring.learn = broken
            await inventory.using(ADMIN).RevokeToken(RevokeTokenRequest(id=made.token.id))
            await ends_as("UNAVAILABLE", lambda: stranger.ListAssignments(ListAssignmentsRequest()))
            assert "following tokens and their revocations failed" in caplog.text
            assert "KeyError: 'a bug'" in caplog.text

            del port.keyring.learn
            await ends_as("UNAUTHENTICATED", lambda: reader.ListAssignments(ListAssignmentsRequest()))


@pytest.mark.parametrize("build", [assembly.placement, assembly.renderer])
async def test_a_service_is_not_ready_before_its_process_has_read_the_tokens(tmp_path, build):
    keyring, events = Keyring(ADMIN), SqliteLog(tmp_path / "events.db")
    service = build(Hosting(data=tmp_path), events, keyring)
    others = {"inventory", "placement"} - {build.__name__}
    async with AsyncExitStack() as stack:
        stack.push_async_callback(events.close)
        await stack.enter_async_context(serving(tmp_path, *others))
        await stack.enter_async_context(background(service.run()))
        await eventually(lambda: service.health() == READING_TOKENS)
        async with background(LogTokenFeed(events, keyring).run()):
            await eventually(lambda: service.health().ready)
