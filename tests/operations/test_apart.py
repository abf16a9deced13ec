"""Operations and the console as processes of their own, with TLS and tokens."""

import asyncio
import json
import ssl

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.access.rig import ADMIN, certificates
from tests.support.processes import Server, run_headend
from tests.support.waiting import eventually


async def test_a_request_reaches_inventory_and_its_responses_reach_a_webhook_and_the_console(tmp_path):
    (token := certificates(tmp_path) / "token").write_text(ADMIN)
    authority, pushed = tmp_path / "ca.pem", []
    tls = "--tls-cert", tmp_path / "server.pem", "--tls-key", tmp_path / "server.key"
    inventory = Server(tmp_path, "serve", "inventory", *tls, "--admin-token-file", token)
    links = "--server", inventory.address, "--server-tls-ca", authority
    operations = Server(tmp_path, "serve", "operations", *tls, *links, "--admin-token-file", token)
    console = Server(tmp_path, "serve", "console", *tls, *links, "--operations", operations.address)

    async def receive(request):
        if request.method == "POST":
            pushed.append((await request.json())["type"])
        return web.Response(headers={"WebHook-Allowed-Origin": "*"})

    async def headend(*arguments):
        places = "--server", inventory.address, "--operations", operations.address
        done = await run_headend(*arguments, *places, "--tls-ca", authority, "--token-file", token, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    async def ask(server, path, secret, body=None):
        options = {
            "ssl": ssl.create_default_context(cafile=authority),
            "headers": {"Authorization": f"Bearer {secret}"},
        }
        async with session.request(
            "POST" if body else "GET", f"https://{server.http}{path}", json=body, **options
        ) as r:
            return r.status, await r.text()

    (app := web.Application()).router.add_route("*", "/", receive)
    async with inventory, operations, console, TestServer(app) as receiver, aiohttp.ClientSession() as session:
        await eventually(lambda: all("web on" in each.output() for each in (inventory, operations, console)), 90)
        reader, hook = await asyncio.gather(
            headend("token", "create", "read-only"), headend("webhook", "create", "mam", receiver.make_url("/"))
        )
        assert hook["secret"].startswith("whsec_")
        data = {"stream": {"name": "spare"}, "operationContext": {"order": "private"}}
        event = {"id": "one", "eventType": "request.stream.create", "data": data}

        async def known_to_be_no_admin():
            return (await ask(operations, "/events", reader["secret"], event))[0] == 403

        await eventually(known_to_be_no_admin)
        assert (await ask(operations, "/events", ADMIN, event))[0] == 200
        await eventually(lambda: len(pushed) == 3)
        assert pushed[-1] == "response.stream.create.success"
        for secret in (ADMIN, reader["secret"]):
            status, text = await ask(console, "/console/api/operation?id=one", secret)
            assert (status, pushed[-1] in text, "private" in text) == (200, True, secret == ADMIN)
        assert [each["name"] for each in (await headend("webhook", "list"))["webhooks"]] == ["mam"]
        assert await headend("webhook", "delete", "mam") == {"name": "mam"}
