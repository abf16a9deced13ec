"""Signing in at Keycloak, with Chromium, and Keycloak's tokens on every service."""

import contextlib
import json
import re
from types import SimpleNamespace

import aiohttp
import grpc
import pytest
import pytest_asyncio
from playwright.async_api import expect

from headend.v1.inventory_pb2 import CreateStreamRequest, GetStreamRequest, ListStreamsRequest
from headend.v1.operations_pb2 import ListOperationsRequest
from headend.v1.placement_pb2 import SummarizeLayoutRequest
from headend.v1.renderer_pb2 import ListStaleConfigsRequest
from tests.access.oidc.fake_provider import ROLES
from tests.access.rig import ADMIN
from tests.console.driving import SOURCE, ask, press, preview, sign_in
from tests.support.keycloak import PASSWORD, running_keycloak
from tests.support.processes import Server, run_headend
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(900), pytest.mark.asyncio(loop_scope="module")]

USERS = {
    "admin": ["admins"],
    "operator": ["noc"],
    "manager": ["shop-12"],
    "clerk": ["sales"],
    "moved": ["noc", "guests"],
}
SECRET = "the secret of: the console"
SHORT_SECONDS = 6


def bearer(token):
    return [("authorization", f"Bearer {token}")]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    """`headend up` with a public client, and a console apart with a confidential one, whose tokens are short."""
    folder = tmp_path_factory.mktemp("sign-in")
    async with contextlib.AsyncExitStack() as stack:
        keycloak = await stack.enter_async_context(running_keycloak(tmp_path_factory.mktemp("keycloak")))
        common = {"issuer": keycloak.issuer("main"), "roles": ROLES}
        (folder / "up.yaml").write_text(json.dumps(common | {"client_id": "headend", "audiences": ["apart"]}))
        (folder / "apart.yaml").write_text(json.dumps(common | {"client_id": "apart", "client_secret_file": "secret"}))
        (folder / "secret").write_text(f"{SECRET}\n")
        (folder / "token").write_text(ADMIN)
        up = Server(folder, "up", "--admin-token-file", folder / "token", "--oidc", folder / "up.yaml")
        apart = Server(folder, "serve", "console", "--server", up.address, "--oidc", folder / "apart.yaml")

        def client(name, server, **attributes):
            attributes |= {"pkce.code.challenge.method": "S256", "post.logout.redirect.uris": "+"}
            return {"clientId": name, "redirectUris": [f"http://{server.http}/"], "attributes": attributes}

        public = client("headend", up) | {"publicClient": True}
        confidential = client("apart", apart, **{"access.token.lifespan": str(SHORT_SECONDS)}) | {"secret": SECRET}
        await keycloak.add_realm("main", [public, confidential, {"clientId": "wiki", "publicClient": True}], USERS)
        await keycloak.add_realm("other", [public], {"admin": ["admins"]})
        for server in (up, apart):
            await (await stack.enter_async_context(server)).ready()
        for name in ("shops/12/till", "shops/13/till"):
            request = CreateStreamRequest(stream={"name": name, "sources": [SOURCE]})
            await up.inventory.CreateStream(request, metadata=bearer(ADMIN))
        yield SimpleNamespace(keycloak=keycloak, up=up, apart=apart, folder=folder)


async def id_token(site, user, client="headend", realm="main"):
    return (await site.keycloak.tokens(realm, client, user))["id_token"]


async def sign_in_as(page, user):
    await press(page, "Sign in with localhost")
    await page.locator("#username").fill(user)
    await page.locator("#password").fill(PASSWORD)
    await page.locator("#kc-login").click()


async def user_path(site, user):
    [found] = await site.keycloak.admin("GET", f"/main/users?exact=true&username={user}")
    return f"/main/users/{found['id']}"


def held_token(page):
    return page.evaluate("sessionStorage.getItem('headend-token')")


async def answers_to(site, token):
    """What the four services and the two web ports say, without repeats."""
    found = set()
    for call, request in (
        (site.up.inventory.ListStreams, ListStreamsRequest()),
        (site.up.placement.SummarizeLayout, SummarizeLayoutRequest()),
        (site.up.renderer.ListStaleConfigs, ListStaleConfigsRequest()),
        (site.up.operations.ListOperations, ListOperationsRequest()),
    ):
        try:
            await call(request, metadata=bearer(token))
            found.add("OK")
        except grpc.aio.AioRpcError as error:
            found.add(error.details())
    for server, path in ((site.up, "/metrics"), (site.apart, "/console/api/fleet")):
        status, text = await ask(server, path, token=token)
        found.add("OK" if status == 200 else text.strip())
    return found


async def test_every_service_and_the_command_accept_a_good_token_and_name_the_fault_of_a_bad_one(site):
    good = await id_token(site, "operator")
    assert await answers_to(site, good) == {"OK"}
    (site.folder / "id-token").write_text(good)
    done = await run_headend("stream", "list", "--server", site.up.address, "--token-file", site.folder / "id-token")
    assert "shops/13/till" in done.stdout, done.stderr
    for token, says in (
        (await id_token(site, "admin", realm="other"), "is from the issuer"),
        (await id_token(site, "admin", client="wiki"), "is for the audience 'wiki'"),
        (await id_token(site, "clerk"), "clerk@example.com has no role in Headend"),
        (good.rpartition(".")[0] + ".", "is not signed"),
    ):
        [answer] = await answers_to(site, token)
        assert says in answer


@pytest.mark.parametrize("shape", ["up", "apart"])
async def test_an_admin_signs_in_at_the_page_that_was_asked_for_saves_and_signs_out(page, site, shape):
    address = f"http://{getattr(site, shape).http}/#/stream/shops/13/till"
    await page.goto(address)
    await sign_in_as(page, "admin")
    await expect(page.locator(".account")).to_have_text("admin@example.com · admin")
    assert page.url == address
    dialog = await preview(page, "Labels", shape)
    await press(dialog, "Save")
    await expect(dialog).to_be_hidden()
    saved = await site.up.inventory.GetStream(GetStreamRequest(name="shops/13/till"), metadata=bearer(ADMIN))
    assert saved.stream.labels == [shape]

    sessions = f"{await user_path(site, 'admin')}/sessions"
    before = len(await site.keycloak.admin("GET", sessions))
    await press(page, "Sign out")
    await expect(page.get_by_role("heading")).to_have_text("Sign in")
    assert (await held_token(page), len(await site.keycloak.admin("GET", sessions))) == (None, before - 1)
    await sign_in(page, ADMIN)
    await expect(page.locator(".account")).to_have_text("admin")


async def test_a_manager_sees_one_shop(page, site):
    await page.goto(f"http://{site.up.http}/")
    await sign_in_as(page, "manager")
    await expect(page.locator(".account")).to_have_text("manager@example.com · viewer")
    await expect(page.get_by_role("main")).to_contain_text("shops/12/till")
    await expect(page.get_by_role("main")).not_to_contain_text("shops/13")


async def test_someone_without_a_role_and_a_code_that_the_tab_never_asked_for_are_refused(page, site):
    await page.goto(f"http://{site.up.http}/?code=some-code&state=some-state")
    await expect(page.get_by_role("alert")).to_contain_text("not begun in this tab")
    await sign_in_as(page, "clerk")
    await expect(page.get_by_role("alert")).to_contain_text("has no role in Headend")
    assert await held_token(page) is None
    await press(page, "Sign in with localhost")
    await expect(page.locator("#password")).to_be_visible()


async def test_a_token_is_renewed_with_the_present_role_until_the_provider_ends_the_session(page, site):
    await page.goto(f"http://{site.apart.http}/")
    await sign_in_as(page, "moved")
    await expect(page.locator(".account")).to_have_text("moved@example.com · operator")
    first, user = await held_token(page), await user_path(site, "moved")

    async def first_has_expired():
        return "the token expired at" in (await ask(site.up, "/metrics", token=first))[1]

    await eventually(first_has_expired, interval=0.5)
    [group] = await site.keycloak.admin("GET", "/main/groups?search=noc")
    await site.keycloak.admin("DELETE", f"{user}/groups/{group['id']}")
    await expect(page.locator(".account")).to_have_text("moved@example.com · read-only")
    await site.keycloak.admin("POST", f"{user}/logout")
    await expect(page.get_by_role("alert").filter(has_text="sign-in has expired")).to_be_visible()
    await expect(page.get_by_role("heading")).to_have_text("Sign in")


async def test_a_new_key_works_at_the_first_call_and_a_withdrawn_one_stops(site):
    old, keycloak = await id_token(site, "operator"), site.keycloak
    parts = await keycloak.admin("GET", "/main/components?type=org.keycloak.keys.KeyProvider")
    [key] = [part for part in parts if part["providerId"] == "rsa-generated"]
    new = {name: key[name] for name in ("providerId", "providerType", "parentId")}
    await keycloak.admin("POST", "/main/components", new | {"name": "next", "config": {"priority": ["200"]}})
    await keycloak.admin("DELETE", f"/main/components/{key['id']}")
    assert await answers_to(site, await id_token(site, "operator")) == {"OK"}
    assert "a key that the provider does not list" in (await ask(site.up, "/metrics", token=old))[1]


async def test_tokens_work_through_an_outage_and_an_open_console_recovers_by_itself(page, site):
    await page.goto(f"http://{site.apart.http}/")
    await sign_in_as(page, "operator")
    await expect(page.locator(".update-status")).to_have_text("Live")
    token = await id_token(site, "operator")
    assert await answers_to(site, token) == {"OK"}

    async def health():
        async with aiohttp.request("GET", f"http://{site.up.http}/healthz", headers=bearer(ADMIN)) as answer:
            return (await answer.json())["services"]["sign-in"]["problems"]

    await site.keycloak.stop()
    try:
        await expect(page.get_by_role("alert")).to_contain_text(re.compile("cannot reach the sign-in provider", re.I))
        assert await answers_to(site, token) == {"OK"}
        await site.up.restart()
        assert "cannot reach the sign-in provider" in (await eventually(health))[0]
        assert [(await ask(site.up, "/metrics", token=each))[0] for each in (token, ADMIN)] == [503, 200]
    finally:
        await site.keycloak.start()
    await expect(page.locator(".update-status")).to_have_text("Live")
    assert (await answers_to(site, token), await health()) == ({"OK"}, [])
