import asyncio
import logging

import pytest

from headend.inventory.heartbeats.liveness import Timeouts
from headend.v1 import inventory_pb2 as api
from headend.v1.placement_pb2 import ListAssignmentsRequest, WatchAssignmentsRequest
from headend.v1.renderer_pb2 import GetConfigRequest, WatchConfigRequest
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer
from headend.v1.token_pb2 import TOKEN_ROLE_READ_ONLY, TOKEN_ROLE_STREAMER, Token
from tests.access.rig import ADMIN, ends_as, outcome, serving
from tests.support.inventory import refusal
from tests.support.waiting import eventually

OWN, OTHER = "a-machine's-own-token", "another-machine's-token"


async def test_services_apart_learn_tokens_from_the_log_and_a_revocation_ends_their_watches(tmp_path):
    async with serving(tmp_path, "renderer") as renderer:
        early = renderer.using("a-token-that-may-exist").GetConfig(GetConfigRequest(streamer="a"))
        assert await outcome(early) == "UNAVAILABLE"
        async with serving(tmp_path, "inventory") as inventory, serving(tmp_path, "placement") as placement:
            await inventory.ready()
            made, kept = await inventory.token("READ_ONLY"), await inventory.token("READ_ONLY")
            for port in (placement, renderer):
                await port.ready()
            await ends_as("OK", lambda: renderer.using(kept.secret).WatchConfig(WatchConfigRequest(streamer="a")))
            await ends_as("OK", lambda: placement.using(kept.secret).ListAssignments(ListAssignmentsRequest()))
            config = WatchConfigRequest(streamer="a")
            watches = [
                renderer.using(made.secret).WatchConfig(config),
                placement.using(made.secret).WatchAssignments(WatchAssignmentsRequest()),
                renderer.using(kept.secret).WatchConfig(config),
            ]
            assert [(await watch.read()).snapshot for watch in watches] == [True] * 3

            admin = inventory.using(ADMIN)
            await admin.RevokeToken(api.RevokeTokenRequest(id=made.token.id))
            assert await outcome(inventory.using(made.secret).GetCaller(api.GetCallerRequest())) == "UNAUTHENTICATED"
            for watch in watches[:2]:
                assert await refusal(watch.read(), "UNAUTHENTICATED") == "the token was revoked"
            again = placement.using(made.secret).ListAssignments(ListAssignmentsRequest())
            assert await outcome(again) == "UNAUTHENTICATED"

            await admin.CreateStreamer(api.CreateStreamerRequest(streamer=Streamer(name="a")))
            await admin.ReportStatus(api.ReportStatusRequest(streamer="a"))
            await admin.CreateStream(api.CreateStreamRequest(stream=Stream(name="cam", sources=["rtsp://cam"])))
            assert (await watches[2].read()).streams[0].name == "cam"


async def test_an_apply_that_is_open_when_its_token_is_revoked_stores_nothing(tmp_path):
    async with serving(tmp_path, "inventory") as port:
        made, admin = await (await port.ready()).token("ADMIN"), port.using(ADMIN)
        apply = port.using(made.secret).Apply()
        await apply.write(api.ApplyRequest(streams=[Stream(name="cam")]))
        await eventually(lambda: port.keyring._open_calls)
        await admin.RevokeToken(api.RevokeTokenRequest(id=made.token.id))
        await refusal(apply, "UNAUTHENTICATED")
        assert not (await admin.ListStreams(api.ListStreamsRequest())).streams


async def test_another_replica_honours_a_token_and_its_revocation(tmp_path, postgres_url):
    async with serving(tmp_path, "inventory", database=postgres_url) as first:
        await first.ready()
        async with serving(tmp_path, "inventory", database=postgres_url) as second:
            made = await first.token("STREAMER", "a")
            stubs = second.using(made.secret)
            await ends_as("OK", lambda: stubs.GetCaller(api.GetCallerRequest()))
            caller = await stubs.GetCaller(api.GetCallerRequest())
            assert caller.tokens_required
            assert caller.token == Token(id=made.token.id, role=TOKEN_ROLE_STREAMER, streamer="a")
            await first.using(ADMIN).RevokeToken(api.RevokeTokenRequest(id=made.token.id))
            await ends_as("UNAUTHENTICATED", lambda: stubs.GetCaller(api.GetCallerRequest()))


async def test_tokens_outlive_a_lost_topic_and_their_text_is_kept_nowhere(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "headend")
    async with serving(tmp_path, "inventory") as port:
        kept, gone = await (await port.ready()).token("READ_ONLY"), await port.token("READ_ONLY")
        await port.join("a", OWN)
        await port.using(ADMIN).RevokeToken(api.RevokeTokenRequest(id=gone.token.id))
        relay = port.services[0]._relay
        await eventually(lambda: relay._trimmed > kept.revision)
    async with (
        serving(tmp_path, "inventory", log="new.db", timeouts=Timeouts(0.1, 60)),
        serving(tmp_path, "placement", log="new.db") as placement,
    ):
        reader = placement.using(kept.secret)
        await ends_as("OK", lambda: reader.ListAssignments(ListAssignmentsRequest()))
        await refusal(placement.using(gone.secret).ListAssignments(ListAssignmentsRequest()), "UNAUTHENTICATED")
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir() if file.is_file()) + caplog.text.encode()
    assert kept.token.id.encode() in stored
    assert not [secret for secret in (kept.secret, gone.secret, OWN, ADMIN) if secret.encode() in stored]


async def test_tokens_are_listed_page_by_page_and_bad_requests_are_refused(tmp_path):
    async with serving(tmp_path, "inventory") as port:
        admin = (await port.ready()).using(ADMIN)
        made = [await port.token("JOIN") for _ in range(3)]
        first = await admin.ListTokens(api.ListTokensRequest(page_size=2))
        rest = await admin.ListTokens(api.ListTokensRequest(page_token=first.next_page_token))
        assert [*first.tokens, *rest.tokens] == sorted((one.token for one in made), key=lambda token: token.id)
        for bad in (
            Token(),
            Token(role=TOKEN_ROLE_STREAMER),
            Token(role=TOKEN_ROLE_STREAMER, streamer="a b"),
            Token(role=TOKEN_ROLE_READ_ONLY, streamer="a"),
            Token(role=TOKEN_ROLE_READ_ONLY, note="a\0"),
        ):
            await refusal(admin.CreateToken(api.CreateTokenRequest(token=bad)), "INVALID_ARGUMENT")
        for wrong in (made[0].secret, "\0", "bootstrap"):
            assert wrong not in await refusal(admin.RevokeToken(api.RevokeTokenRequest(id=wrong)), "NOT_FOUND")


@pytest.mark.parametrize("declared", [False, True])
async def test_a_streamer_that_joins_waits_for_an_approval_which_no_apply_gives(tmp_path, declared):
    async with serving(tmp_path) as port:
        admin, own = (await port.ready()).using(ADMIN), port.using(OWN)
        file = api.ApplyRequest(streamers=[Streamer(name="a", labels=["x"], approved=True)])
        if declared:
            await admin.Apply(iter([file]))
        joined = await port.join("a", OWN)
        assert joined.token.pending
        assert (await port.join("a", OWN)).token == joined.token
        streamer = (await admin.GetStreamer(api.GetStreamerRequest(name="a"))).streamer
        assert (streamer.approved, streamer.labels) == (False, ["x"] if declared else [])

        await admin.Apply(iter([file]))
        await admin.UpdateStreamer(api.UpdateStreamerRequest(streamer=Streamer(name="a", cordoned=True)))
        assert not (await own.ReportStatus(api.ReportStatusRequest(streamer="a"))).approved
        assert "headend approve a" in await refusal(own.GetConfig(GetConfigRequest(streamer="a")), "PERMISSION_DENIED")

        done = await admin.UpdateStreamer(api.UpdateStreamerRequest(streamer=Streamer(name="a", approved=True)))
        assert (await own.ReportStatus(api.ReportStatusRequest(streamer="a"))).approved
        assert (await own.GetConfig(GetConfigRequest(streamer="a", min_revision=done.revision))).cluster_id


async def test_a_join_takes_over_no_name_and_brings_back_no_revoked_token(tmp_path):
    async with serving(tmp_path, "inventory") as port:
        admin = (await port.ready()).using(ADMIN)
        await admin.ReportStatus(api.ReportStatusRequest(streamer="online"))
        assert "not offline" in await refusal(port.join("online", OTHER), "ALREADY_EXISTS")
        await port.token("STREAMER", "issued")
        assert "has a token" in await refusal(port.join("issued", OTHER), "ALREADY_EXISTS")

        racing = await asyncio.gather(port.join("race", "x" * 20), port.join("race", "y" * 20), return_exceptions=True)
        assert sum(isinstance(result, api.JoinResponse) for result in racing) == 1

        first = await port.join("a", OWN)
        await refusal(port.join("b", OWN), "INVALID_ARGUMENT")
        await refusal(port.join("b", "short"), "INVALID_ARGUMENT")
        await admin.RevokeToken(api.RevokeTokenRequest(id=first.token.id))
        assert "revoked" in await refusal(port.join("a", OWN), "INVALID_ARGUMENT")
        assert (await port.join("a", OTHER)).token.pending
