import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from headend.model.layout import Role
from tests.support.programs import needs_a_process, require

DEMO = Path(__file__).parents[1] / "examples" / "demo"


@contextmanager
def running_demo(folder, **variables):
    needs_a_process()
    # The variable would break a demo that passed it on.
    environment = os.environ | {"TMPDIR": str(folder), "COLUMNS": "80", "HEADEND_DATABASE": "nonsense"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, DEMO], env=environment, start_new_session=True, **pipes) as demo:
        try:
            yield demo
        finally:
            with suppress(ProcessLookupError):
                os.killpg(demo.pid, signal.SIGTERM)


def assert_cleaned_up(folder, output):
    assert list(folder.iterdir()) == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(re.search(r"127\.0\.0\.1:(\d+)", output)[1])))


@pytest.mark.parametrize("video", [True, False])
def test_the_demo_shows_every_role_a_failover_with_its_cause_and_the_return(tmp_path, video):
    path = os.pathsep.join(str(require(program).parent) for program in ("mediamtx", "ffmpeg")) if video else ""
    with running_demo(tmp_path, PATH=path) as demo:
        output, errors = demo.communicate(timeout=150)
        assert (demo.returncode, errors) == (0, "")
        assert_cleaned_up(tmp_path, output)
    for role in Role:
        assert re.search(rf"/\w+ +{role} ", output), role
    victim = re.search(r"Pull the plug on (\S+)", output)[1]
    left, arrived = (re.findall(rf"{sign} +(\S+) +ingest +on (\S+) +cause: (\w+)", output) for sign in ("-", r"\+"))
    moved = [stream for stream, _, _ in left]
    assert moved
    assert left == [(stream, victim, "streamer_offline") for stream in moved]
    assert [(stream, cause) for stream, _, cause in arrived] == [(stream, "streamer_offline") for stream in moved]
    assert re.findall(rf"\+ +(\S+) +dvr_parts +on {victim} +cause: remnant", output) == moved
    assert ("a viewer has frames again" in output, "carry no video" in output) == (video, not video)
    assert "change-me" not in output


def test_an_interrupted_demo_leaves_nothing_behind(tmp_path):
    with running_demo(tmp_path) as demo:
        output = ""
        while "Connect" not in output:
            line = demo.stdout.readline()
            assert line, demo.stderr.read()
            output += line
        demo.send_signal(signal.SIGTERM)
        _, errors = demo.communicate(timeout=60)
        assert (demo.returncode, errors) == (130, "")
        assert_cleaned_up(tmp_path, output)
