import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import needs_a_process


class Headend:
    """The installed command, in a process of its own."""

    def __init__(self):
        self.started = []

    def start(self, *arguments, env=None, **options):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HEADEND_")}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [Path(sys.executable).with_name("headend"), *map(str, arguments)]
        process = subprocess.Popen(command, env=inherited | (env or {}), encoding="utf-8", **pipes | options)
        self.started.append(process)
        return process

    def __call__(self, *arguments, text="", **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(text, timeout=120)
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)


@pytest.fixture
def headend():
    needs_a_process()
    command = Headend()
    yield command
    for process in command.started:
        with process:
            process.kill()
