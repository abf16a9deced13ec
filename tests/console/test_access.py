import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer as OtherSite
from playwright.async_api import expect

from headend.rpc.channel import Target, open_channel
from headend.v1.inventory_pb2 import (
    CreateStreamRequest,
    CreateTokenRequest,
    GetStreamRequest,
    RevokeTokenRequest,
)
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from tests.access.rig import ADMIN, certificates
from tests.console.driving import SOURCE, ask, press, preview, sign_in
from tests.support.processes import Server, running_up
from tests.support.video import declare
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def locked(tmp_path_factory):
    """`headend up` with tokens, and `headend serve console` before it."""
    folder = tmp_path_factory.mktemp("locked")
    (folder / "token").write_text(ADMIN)
    async with running_up(folder, "--admin-token-file", folder / "token") as server:
        flags = ("--server", server.address, "--allowed-hosts", "console.example.com")
        async with (
            Server(folder, "serve", "console", *flags) as apart,
            open_channel(Target(server.address, ADMIN)) as channel,
        ):
            yield {"up": server, "apart": await apart.ready(), "admin": InventoryServiceStub(channel)}


async def new_token(admin, role, **more):
    return await admin.CreateToken(CreateTokenRequest(token={"role": f"TOKEN_ROLE_{role}", **more}))


@pytest.mark.parametrize("shape", ["up", "apart"])
async def test_a_reader_previews_an_admin_saves_and_a_revoked_token_is_signed_out(page, locked, shape):
    admin, name = locked["admin"], f"cam-{shape}"
    stream = {"name": name, "sources": [SOURCE, f"{SOURCE}/sub"], "play_token": "s3cret"}
    await admin.CreateStream(CreateStreamRequest(stream=stream))
    reader, editor = await new_token(admin, "READ_ONLY"), await new_token(admin, "ADMIN")
    await page.goto(f"http://{locked[shape].http}/#/stream/{name}")
    for wrong, says in (("not-a-token-of-this-cluster", "unknown"), ("пароль", "ASCII")):
        await sign_in(page, wrong)
        await expect(page.get_by_role("alert")).to_contain_text(says)

    await sign_in(page, f" {reader.secret} ")
    no_picture = {"up": "a read-only token cannot make one", "apart": "--server-token-file"}[shape]
    await expect(page.get_by_role("region", name="Player")).to_contain_text(no_picture)
    dialog = await preview(page, "Labels", "east")
    await expect(dialog).to_contain_text("What would follow")
    await expect(dialog.get_by_role("button", name="Save")).to_be_disabled()
    await press(dialog, "Cancel")
    await press(page, "Sign out")

    await sign_in(page, editor.secret)
    await press(await preview(page, "Labels", "west"), "Save")
    await expect(dialog).to_be_hidden()
    saved = (await admin.GetStream(GetStreamRequest(name=name))).stream
    assert (saved.labels, saved.sources, saved.play_token) == (["west"], stream["sources"], "s3cret")

    await admin.RevokeToken(RevokeTokenRequest(id=editor.token.id))
    await expect(page.get_by_role("alert").filter(has_text="revoked")).to_be_visible()
    await expect(page.get_by_role("heading")).to_have_text("Sign in")


@pytest.mark.parametrize("shape", ["up", "apart"])
async def test_the_server_holds_each_token_to_its_role(locked, shape):
    admin, name = locked["admin"], f"held-{shape}"
    made = await admin.CreateStream(CreateStreamRequest(stream={"name": name, "sources": [SOURCE]}))
    edit = {"noun": "stream", "name": name, "settings": {"labels": ["x"]}, "etag": made.stream.etag}

    async def statuses(token):
        calls = (("fleet", None), ("preview", edit), ("save", edit))
        return [(await ask(locked[shape], f"/console/api/{route}", body, token))[0] for route, body in calls]

    assert await statuses("") == [401, 401, 401]
    assert await statuses((await new_token(admin, "JOIN")).secret) == [403, 403, 403]
    assert await statuses((await new_token(admin, "STREAMER", streamer=shape)).secret) == [403, 403, 403]
    assert await statuses((await new_token(admin, "READ_ONLY")).secret) == [200, 200, 403]
    assert await statuses(ADMIN) == [200, 200, 200]


async def test_a_foreign_host_or_origin_is_refused_with_or_without_tokens(plane, locked):
    for server, token in ((plane.inventory, ""), (locked["apart"], ADMIN)):
        port = server.http.rpartition(":")[2]
        for path in ("/", "/console/app.js", "/console/api/streams"):
            assert (await ask(server, path, token=token, Host=f"localhost:{port}"))[0] == 200
            status, text = await ask(server, path, token=token, Host=f"other.example.com:{port}")
            assert (status, "--allowed-hosts" in text) == (403, True)
            for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec_Fetch_Site": "same-site"}):
                assert await ask(server, path, token=token, **headers) == (403, "the request comes from another site\n")
    assert (await ask(locked["apart"], "/", Host="console.example.com"))[0] == 200


async def test_another_sites_page_can_link_to_the_console_and_cannot_edit_through_it(page, plane):
    await declare(plane, streams=[{"name": "target", "sources": [SOURCE]}])
    console, request = f"http://{plane.inventory.http}", GetStreamRequest(name="target")
    etag = (await plane.inventory.inventory.GetStream(request)).stream.etag
    edit = {"noun": "stream", "name": "target", "settings": {"labels": ["x"]}, "etag": etag}

    async def home(_):
        return web.Response(text=f'<a href="{console}/#/stream/target">Alert</a>', content_type="text/html")

    app = web.Application()
    app.router.add_get("/", home)
    async with OtherSite(app) as other:
        await page.goto(f"http://localhost:{other.port}/")
        send = """([url, edit]) => Promise.allSettled(["no-cors", "cors"].map((mode) => fetch(url,
            {method: "POST", body: JSON.stringify(edit), headers: {"Content-Type": "application/json"}, mode})))"""
        await page.evaluate(send, [f"{console}/console/api/save", edit])
        assert (await plane.inventory.inventory.GetStream(request)).stream.labels == []
        await page.get_by_role("link").click()
        await expect(page.get_by_role("heading", name="target")).to_be_visible()
    assert (await ask(plane.inventory, "/console/api/save", edit))[0] == 200


async def test_a_malformed_request_is_told_what_is_wrong(plane):
    await declare(plane, streams=[{"name": "plain", "sources": [SOURCE]}])
    edit = {"noun": "stream", "name": "plain"}
    for path, body, says in (
        ("preview", [], "must be a JSON object"),
        ("preview", edit | {"settings": {"etag": "1"}}, "must be some of title, namespace, labels"),
        ("preview", edit | {"settings": {"labels": 7}}, "labels"),
        ("preview", edit | {"settings": {"labels": ["no spaces"]}}, "labels"),
        ("preview", edit | {"settings": {"namespace": "\ud800"}}, "namespace"),
        ("preview", edit | {"settings": {"dvr.backups": 1}}, "does not record"),
        ("save", edit | {"settings": {"labels": []}}, "comes with the preview"),
        ("timeline?name=plain&last=soon", None, "last"),
        ("streams?page=torn", None, "page_token"),
        ("fleet?search=connection:asleep", None, "must be one of"),
    ):
        status, text = await ask(plane.inventory, f"/console/api/{path}", body)
        assert (status, says in text) == (400, True), text


async def test_the_console_of_up_works_over_tls(browser, tmp_path):
    certificates(tmp_path)
    flags = ("--tls-cert", tmp_path / "server.pem", "--tls-key", tmp_path / "server.key")
    async with Server(tmp_path, "up", *flags) as server, await browser.new_context(ignore_https_errors=True) as context:
        await eventually(lambda: "web on https" in server.output(), 90)
        page = await context.new_page()
        await page.goto(f"https://{server.http}/")
        await expect(page.get_by_text("No streamers yet")).to_be_visible()


async def test_a_page_says_when_it_is_out_of_date_and_recovers(page, locked):
    await page.goto(f"http://{locked['apart'].http}/")
    await sign_in(page, ADMIN)
    await expect(page.locator(".update-status")).to_have_text("Live")
    await locked["up"].kill()
    try:
        await expect(page.get_by_role("alert")).to_contain_text("cannot reach inventory")
        await expect(page.locator(".update-status")).to_have_text("Not updating")
        await expect(page.get_by_role("searchbox")).to_be_visible()
    finally:
        await locked["up"].start().ready()
    await expect(page.locator(".update-status")).to_have_text("Live")
