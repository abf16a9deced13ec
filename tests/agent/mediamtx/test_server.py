"""The agent's control of a real MediaMTX, without video."""

import asyncio
import contextlib
import random

import psutil
import pytest

from headend.agent.mediamtx import server as server_module
from headend.agent.mediamtx.auth_server import AuthServer
from headend.agent.mediamtx.config_bisect import find_rejected_paths
from headend.agent.mediamtx.server import MediaServer
from headend.agent.reconcile.access import LocalKeys
from headend.agent.reconcile.errors import ErrorKind
from headend.agent.reconcile.paths import MediaPath
from headend.agent.reconcile.sources import media_source
from headend.agent.settings import LOOPBACK, Settings
from headend.model.urls import SOURCE_SCHEMES
from headend.programs.children import Children
from tests.support.ports import free_port, free_ports
from tests.support.programs import require
from tests.support.waiting import eventually


@pytest.fixture
def children():
    with contextlib.closing(Children()) as children:
        yield children


@pytest.fixture
async def server(tmp_path, children):
    settings = Settings("a", (), (), tmp_path, (), free_ports(10)[0], LOOPBACK, LOOPBACK)
    server = MediaServer(str(require("mediamtx")), settings, children, "key", lambda: None)
    async with AuthServer({}, LocalKeys("key"), lambda: None).listening(settings.ports.access):
        running = asyncio.create_task(server.run())
        yield server
        running.cancel()
        await asyncio.wait([running])


async def applied(server, paths):
    async def settles():
        server.set_paths(paths)
        await server.read_paths()
        return server.settled

    await eventually(settles)
    return await server.read_paths()


async def test_many_paths_arrive_and_a_change_right_after_them_is_not_dropped(server):
    await applied(server, {})
    source = f"rtsp://127.0.0.1:{free_port()}"
    paths = {f"cam{number}": MediaPath(f"{source}/{number}", on_demand=True) for number in range(500)}
    assert len(await applied(server, paths)) == 500
    await applied(server, paths | {"late": MediaPath(f"{source}/late")})

    async def late_fails():
        error = (await server.read_paths())["late"].error
        return error and error.kind is ErrorKind.SOURCE and "connection refused" in error.text

    await eventually(late_fails)


async def test_a_path_that_makes_mediamtx_exit_is_excluded_and_the_rest_run(server):
    await applied(server, {})
    good = {name: MediaPath() for name in "abc"}
    observed = await applied(server, good | {"bad": MediaPath("rtsp://admin:hunter2%zz@127.0.0.1/cam")})
    assert observed["bad"].error.kind is ErrorKind.CONFIG
    assert observed["bad"].error.text.startswith("MediaMTX refuses it: ")
    assert "hunter2" not in observed["bad"].error.text
    assert [observed[name].error for name in good] == [None, None, None]
    assert (await applied(server, good | {"bad": MediaPath()}))["bad"].error is None


async def test_mediamtx_is_replaced_for_not_answering_and_not_for_one_failure_after_a_pause(
    server, monkeypatch, caplog
):
    await applied(server, {"cam": MediaPath()})
    with monkeypatch.context() as patch:
        patch.setattr(server_module, "_HUNG_SECONDS", 0)
        patch.setattr(server_module, "_ALL_ON_ONE_PAGE", {"itemsPerPage": "refused"})
        await server.read_paths()
        assert "has not answered" not in caplog.text
        await server.read_paths()
        await eventually(lambda: server.problem == "MediaMTX stopped: exit status -9")
    assert "cam" in await applied(server, {"cam": MediaPath()})


@pytest.mark.long
async def test_mediamtx_is_not_blamed_for_a_call_that_the_agent_has_not_allowed(server, monkeypatch, caplog):
    await applied(server, {"cam": MediaPath()})
    for name, seconds in {"_ANSWER_SECONDS": 30, "_SILENT_SECONDS": 0, "_HUNG_SECONDS": 0}.items():
        monkeypatch.setattr(server_module, name, seconds)
    monkeypatch.setattr(server, "_api_key", "refused, as when the agent answers too late")
    for _ in range(2):
        assert "cam" in await server.read_paths()
    assert (server.problem, "has not answered" in caplog.text, "short of CPU" in caplog.text) == ("", False, True)


async def test_a_late_answer_counts_and_a_mediamtx_that_gives_none_is_replaced(server, monkeypatch):
    await applied(server, {"cam": MediaPath()})
    process = psutil.Process(server._process.pid)
    monkeypatch.setattr(server_module, "_ANSWER_SECONDS", 0)
    monkeypatch.setattr(server_module, "_SILENT_SECONDS", 0)

    async def says(problem):
        await server.read_paths()
        return server.problem == problem

    process.suspend()
    try:
        await eventually(lambda: says("MediaMTX does not answer"))
    finally:
        process.resume()
    await eventually(lambda: says(""))
    process.suspend()
    monkeypatch.setattr(server_module, "_HUNG_SECONDS", 0)

    async def is_gone():
        await server.read_paths()
        return not process.is_running()

    await eventually(is_gone)


async def test_mediamtx_reads_every_source_that_the_agent_lets_through(tmp_path, children):
    chance = random.Random(3)
    pieces = [*"ab1 $\"'\\%@:/?#&=;[]{}<>|^`~!*é日😀\u2028", "%41", "%zz", "%2", "$G1", "$MTX_QUERY", "://", "%00"]

    def noise():
        return "".join(chance.choices(pieces, k=chance.randrange(5)))

    paths = {}
    while len(paths) < 600:
        login = chance.choice(["", f"{noise()}@", f"u{noise()}:p{noise()}@"])
        host = chance.choice(
            ["127.0.0.1", "[::1]", "[::1%lo]", "[::1%25lo]", f"[::1%{noise()}]", "kamera.ü_", "", "a..b"]
        )
        url = (
            f"{chance.choice(SOURCE_SCHEMES)}://{login}{host}{chance.choice(['', ':9'])}{chance.choice('/?')}{noise()}"
        )
        with contextlib.suppress(ValueError):
            paths[f"cam{len(paths)}"] = MediaPath(media_source(url))
    paths |= {name: MediaPath() for name in ("a.", "a..", "a../b", "0", "a/all", "null", "1e3", "a/_in", "x" * 200)}
    refused = await find_rejected_paths(str(require("mediamtx")), children, tmp_path / "validation.yml", paths)
    assert {name: paths[name].source for name in refused} == {}
