"""Copying from a URL. Both servers are the test's own, and only one is allowed."""

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from headend.operations.blobstores.registry import StoresFileError, open_stores
from tests.support.operations import run
from tests.support.stores import BareJob, content_of, refused

CONTENT = bytes(range(256)) * 40_000
QUERY = "?sig=hunter2%2B%2f%3D&se=10%3A00"
COPY = "store://local/box/a.mxf"


@pytest.fixture
async def servers(tmp_path):
    async def answer(request):
        calls.append((request.url.port, request.raw_path))
        match request.path:
            case "/a.mxf":
                return web.Response(body=CONTENT)
            case "/moved":
                raise web.HTTPFound(other.make_url("/a.mxf"))
            case "/cut":
                await (response := web.StreamResponse(headers={"Content-Length": "100"})).prepare(request)
                await response.write(b"half")
                request.transport.close()
                return response
        return web.Response(status=int(request.path[1:]))

    def server():
        (app := web.Application()).add_routes([web.get("/{path:.*}", answer)])
        return TestServer(app, host="127.0.0.1")

    calls = []
    async with server() as allowed, server() as other:
        (tmp_path / "stores.yaml").write_text(yaml.safe_dump({"copy_from": [f"http://127.0.0.1:{allowed.port}"]}))
        yield allowed.port, other.port, calls


async def test_a_signed_url_is_sent_as_it_is_and_never_shown(site, tmp_path, servers):
    (port, _, calls), node = servers, await site.start(stores=tmp_path / "stores.yaml")
    done = await run(node, "blob.copy", sourceUri=f"http://127.0.0.1:{port}/a.mxf{QUERY}", destinationUri=COPY)
    assert done.types == ["acknowledge", "blob.copy.scheduled", "blob.created.success"]
    assert (calls, "hunter2" in str(done.events)) == ([(port, f"/a.mxf{QUERY}")], False)
    blob = open_stores(None, tmp_path / "store", "").blob(COPY)
    assert (await content_of(blob) == CONTENT, (await blob.stat()).properties.content_type) == (True, "application/mxf")


async def test_a_server_that_is_not_allowed_is_not_called_and_a_failure_leaves_no_blob(tmp_path, servers):
    (port, other, calls), stores = servers, open_stores(tmp_path / "stores.yaml", tmp_path / "store", "http://web")
    good, bad = f"127.0.0.1:{port}", f"127.0.0.1:{other}"
    cases = [(f"http://{start}/a.mxf", "forbidden") for start in (bad, f"{good}@{bad}", f"{bad}\\@{good}", f"u@{good}")]
    cases += [(f"https://{good}/a.mxf", "forbidden"), (f"http://{good}/a b\r\n", "forbidden")]
    served = {"moved": "forbidden", "403": "forbidden", "404": "not_found", "503": "unavailable", "cut": "unavailable"}
    for url, code in cases + [(f"http://{good}/{path}", code) for path, code in served.items()]:
        with refused(code) as caught:
            await BareJob(stores, "blob.copy", sourceUri=url + QUERY, destinationUri=COPY).run()
        assert ("hunter2" in str(caught.value), await stores.blob(COPY).find()) == (False, None)
    assert calls == [(port, f"/{path}{QUERY}") for path in served]


@pytest.mark.parametrize("entry", ["https://a.example", ["a.example"], ["https://*.example"], ["https://a.example/b"]])
def test_only_whole_servers_can_be_allowed(tmp_path, entry):
    (file := tmp_path / "stores.yaml").write_text(yaml.safe_dump({"copy_from": entry}))
    with pytest.raises(StoresFileError, match=r"copy_from.*must be a list of servers"):
        open_stores(file, tmp_path, "")
