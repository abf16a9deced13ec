"""The task that follows tokens, on each of its sources."""

import pytest

from headend.v1.inventory_pb2 import RevokeTokenRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest
from tests.access.rig import ADMIN, ends_as, serving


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
