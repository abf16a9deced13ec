"""A forked command cannot be told from one that was started afresh."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.forks import ForkedProcess, fork_server
from tests.support.processes import HEADEND, run_headend, running_up
from tests.support.programs import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="commands are forked only on Linux")


@pytest.mark.parametrize(
    ("arguments", "options", "status"),
    [
        (["plan", "minimal.yaml"], {"cwd": ROOT / "examples"}, 0),
        (["plan", "-"], {"input": "streams: [{name: камера}]"}, 2),
    ],
)
async def test_a_forked_command_has_the_same_output_and_status(arguments, options, status):
    assert fork_server.can_fork()
    forked = await run_headend(*arguments, **options)
    fresh = subprocess.run([HEADEND, *arguments], capture_output=True, text=True, **options)  # noqa: ASYNC221
    assert (forked.returncode, forked.stdout, forked.stderr) == (status, fresh.stdout, fresh.stderr)
    assert fresh.returncode == status


def test_only_headends_own_variables_may_differ_in_a_fork():
    assert fork_server.can_fork(os.environ | {"HEADEND_SERVER": "127.0.0.1:9"})
    assert not fork_server.can_fork(os.environ | {"TZ": "Pacific/Chatham"})


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
async def test_a_forked_server_gets_its_variables_and_signals(tmp_path, number, status):
    async with running_up(tmp_path, env=os.environ | {"HEADEND_LOG_FORMAT": "json"}) as server:
        assert isinstance(server.popen, ForkedProcess)
        assert server.output().startswith("{")
        assert await server.stop(number) == status
        assert not psutil.pid_exists(server.popen.pid)
