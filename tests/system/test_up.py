import stat

import aiohttp
import pytest

from headend.sql.engine import create_engine
from tests.support.ports import free_port
from tests.support.processes import Server, run_headend, running_up
from tests.support.waiting import eventually


async def healthz(server):
    async with aiohttp.request("GET", f"http://{server.http}/healthz") as response:
        return response.status, await response.json()


async def test_up_makes_a_private_data_folder_serves_health_and_ends_cleanly(tmp_path):
    async with running_up(tmp_path) as server:
        status, body = await healthz(server)
        assert (status, body["status"], len(body["services"])) == (200, "ok", 4)
        assert stat.S_IMODE(server.data.stat().st_mode) == 0o700

        second = await run_headend("up", "--listen", server.address, "--data", tmp_path / "second")
        assert (second.returncode, "Traceback" in second.stderr) == (1, False)
        assert f"cannot listen on {server.address}" in second.stderr

        assert await server.stop() == 0
        assert "Traceback" not in server.output()


async def test_up_waits_for_a_broker_and_is_not_ready_meanwhile(tmp_path):
    async with Server(tmp_path, "up", "--kafka", f"127.0.0.1:{free_port()}") as server:
        await eventually(lambda: "gRPC on" in server.output())
        status, body = await healthz(server)
        assert (status, body["status"], await server.serving()) == (503, "not_ready", False)
        assert await server.stop() == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--offline-after", "20"], "ambiguous without a unit"),
        (["--offline-after", "2s"], "longer than --signal-lost-after"),
        (["--kafka-session-timeout", "11s"], "from 2s to 10s"),
        (["--listen", "http://x"], "HOST:PORT"),
        (["--database", "mysql://user:hunter2@127.0.0.1/x"], "postgresql://"),
        (["--database", "postgresql://user:p@hunter2@127.0.0.1/x"], "%40"),
    ],
)
async def test_a_bad_flag_is_named(tmp_path, flags, message):
    done = await run_headend("up", "--data", tmp_path, *flags)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("name", ["inventory.db", "events.db"])
async def test_a_damaged_data_file_is_named_and_left_alone(tmp_path, name):
    (tmp_path / name).write_text("not a database " * 100)
    done = await run_headend("up", "--data", tmp_path, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
    assert (done.returncode, name in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert (tmp_path / name).read_text() == "not a database " * 100


def test_a_database_url_from_a_file_may_end_in_a_line_break(tmp_path):
    assert create_engine(f"sqlite:///{tmp_path}/a.db\r\n").url.database == f"{tmp_path}/a.db"
