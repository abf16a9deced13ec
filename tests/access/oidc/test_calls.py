"""The provider's tokens on the gRPC port and the web port, and the console's steps of signing in."""

import base64
import hashlib
import time

import grpc
import pytest
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from headend.access.keyring import Keyring
from headend.access.oidc.verifier import Verifier
from headend.cli.flags.serving import Hosting
from headend.cli.hosting.web_port import web_app, web_routes
from headend.console.sign_in import SignIn
from headend.console.sign_in_routes import sign_in_routes
from headend.tasks.supervision import background
from headend.v1.inventory_pb2 import CreateStreamRequest, GetCallerRequest, ListStreamsRequest, ListTokensRequest
from headend.v1.placement_pb2 import WatchAssignmentsRequest
from headend.web.auth_middleware import by_keyring
from tests.access.rig import outcome, serving
from tests.support.waiting import eventually


def client_of(keyring, routes):
    return TestClient(TestServer(web_app(Hosting(), by_keyring(keyring), routes)))


async def test_both_ports_hold_a_signed_in_caller_to_its_role_across_rotations_until_it_expires(fake, tmp_path):
    provider = fake.follower()
    async with (
        serving(tmp_path, "inventory", "placement", "renderer") as port,
        client_of(port.keyring, web_routes(port.services)) as client,
        background(provider.run()),
    ):
        port.keyring.oidc = Verifier(provider)
        await port.ready()

        async def get(path, **claims):
            answer = await client.get(path, headers={"Authorization": f"Bearer {fake.token(**claims)}"})
            return answer.status, await answer.text()

        admin = port.using(fake.token(padding="x" * 4_900))
        for name in ("shops/12/till", "shops/13/till"):
            stream = {"name": name, "sources": ["publish://"], "private": True}
            await admin.CreateStream(CreateStreamRequest(stream=stream))
        assert (await admin.GetCaller(GetCallerRequest())).token.note == "someone@example.com"
        assert (
            await outcome(port.using(fake.token(groups="noc")).ListTokens(ListTokensRequest())) == "PERMISSION_DENIED"
        )

        fake.rotate("second")
        listed = await port.using(fake.token(groups="shop-12")).ListStreams(ListStreamsRequest())
        assert [stream.name for stream in listed.streams] == ["shops/12/till"]
        fake.rotate("third")
        assert [(await get("/metrics", groups=group))[0] for group in ("guests", "shop-12", "none")] == [200, 403, 403]

        async def both_are_listed():
            return "shops/13/till" in (await get("/playlist.m3u"))[1]

        await eventually(both_are_listed)
        fake.rotate("fourth")
        status, channels = await get("/playlist.m3u", groups="shop-12")
        assert (status, "shops/12/till" in channels, "shops/13" in channels) == (200, True, False)
        # A refused token is told why, and is not taken for a play token, which would go to a streamer.
        assert "the token is for the audience" in (await get("/play/shops/12/till", aud="wiki"))[1]

        watch = port.using(fake.token(exp=time.time() + 1)).WatchAssignments(WatchAssignmentsRequest())
        with pytest.raises(grpc.aio.AioRpcError, match="the token expired at"):
            _ = [each async for each in watch]


@pytest.fixture
async def step(fake):
    provider = fake.follower()
    await provider.fetch()
    async with client_of(Keyring("the-first-admin-token"), sign_in_routes(SignIn(provider, "s3cret"))) as client:

        async def step(name, body, **headers):
            answer = await client.post(f"/console/api/sign-in/{name}", json=body, headers=headers)
            return await answer.json() if answer.ok else f"{answer.status} {await answer.text()}"

        yield step


async def test_a_code_is_exchanged_with_its_verifier_and_only_for_the_token_of_that_sign_in(fake, step):
    begun, again = await step("begin", {}), await step("begin", {"ask_again": True})
    query = URL(begun["url"]).query
    challenge = base64.urlsafe_b64encode(hashlib.sha256(begun["verifier"].encode()).digest()).rstrip(b"=").decode()
    assert (query["code_challenge"], query["code_challenge_method"], query.get("prompt")) == (challenge, "S256", None)
    assert (URL(again["url"]).query["prompt"], again["verifier"] == begun["verifier"]) == ("login", False)
    sent, nonce = begun | {"code": "c"}, query["nonce"]
    for claims in ({}, {"nonce": again["nonce"]}, {"nonce": nonce, "azp": "wiki"}):
        fake.token_answer = {"id_token": fake.token(**claims)}
        assert await step("finish", sent) == "401 the provider's ID token belongs to another sign-in\n"
    fake.token_answer = {"id_token": fake.token(nonce=nonce), "refresh_token": "r"}
    assert (await step("finish", sent))["token"] == fake.token_answer["id_token"]
    _, login, form = fake.posts[-1]
    assert (form["code_verifier"], form["redirect_uri"]) == (begun["verifier"], query["redirect_uri"])
    assert base64.b64decode(login.removeprefix("Basic ")) == b"headend:s3cret"


async def test_renewing_tells_a_refusal_from_an_outage_and_signing_out_revokes(fake, step):
    sent = {"token": "t", "refresh_token": "r"}
    fake.token_answer = {"id_token": fake.token()}
    assert (await step("renew", sent))["refresh_token"] == "r"
    assert await step("end", sent) == {"url": ""}
    assert (fake.posts[-1][0], fake.posts[-1][2]["token"]) == ("/revocation", "r")
    fake.status, fake.token_answer = 400, {"error": "invalid_grant"}
    assert await step("renew", sent) == "401 the sign-in provider refused: invalid_grant\n"
    fake.status = 502
    assert (await step("renew", sent)).startswith("503 ")
    for body in ([], {}, {"refresh_token": 7}, {"refresh_token": "\ud800"}):
        assert (await step("renew", body)).startswith("400 ")
    assert await step("begin", {}, Origin="http://localhost:1") == "403 the request comes from another site\n"
