"""Starts `headend` commands by forking them from a process that has imported Headend, which saves each about 2 s.

A forked command is a real process, with its own signals, exit status, folder and output. Python and the libraries read
their variables and limits only once, though, so a command that differs in those from the fork server must be started
afresh: ask `can_fork`. Commands in shell scripts, in the demo and in benchmarks always start afresh.
"""

import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.support.programs import spawn


class ForkedProcess:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, command, report):
        self.args, self.returncode = command, None
        line = report.readline()
        assert line, "the fork server has ended: `python -P tests/support/fork_server.py` may show why"
        self.pid = int(line)
        self._waiter = threading.Thread(target=self._read_status, args=[report], daemon=True)
        self._waiter.start()

    def _read_status(self, report):
        with report:
            self.returncode = int(report.readline() or -signal.SIGKILL)  # it dies with its supervisor

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._waiter.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


class ForkServer:
    """The client of `fork_server.py`, which it starts at the first fork."""

    def __init__(self):
        self._conditions = None
        self._socket = None
        self._starting = threading.Lock()

    def enable(self):
        """Allows forks of commands that have the present environment and limits."""
        if sys.platform == "linux":
            self._conditions = _conditions(os.environ)

    def can_fork(self, env=None):
        return self._conditions == _conditions(os.environ if env is None else env)

    def start(self, command, stdin, stdout, stderr, *, env=None, cwd=None):
        """The three streams are open files."""
        command = list(map(str, command))
        environment = dict(os.environ if env is None else env)
        request = {"command": command, "environment": environment, "folder": os.path.abspath(cwd or ".")}
        reading, writing = os.pipe()
        try:
            descriptors = [stdin.fileno(), stdout.fileno(), stderr.fileno(), writing]
            socket.send_fds(self._connection(), [json.dumps(request, default=str).encode()], descriptors)
        finally:
            os.close(writing)
        return ForkedProcess(command, os.fdopen(reading))

    def run(self, command, *, timeout, input="", **options):  # noqa: A002
        """Works as `subprocess.run` does when it captures text."""
        with _text_file() as stdin, _text_file() as stdout, _text_file() as stderr:
            stdin.write(input)
            stdin.seek(0)
            process = self.start(command, stdin, stdout, stderr, **options)
            try:
                status = process.wait(timeout)
            finally:
                process.send_signal(signal.SIGKILL)
            stdout.seek(0), stderr.seek(0)
            return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())

    def _connection(self):
        with self._starting:
            if self._socket is None:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
                with theirs:
                    self._process = spawn(command, stdin=theirs, stdout=subprocess.DEVNULL, env=self._conditions[0])
                self._socket = ours
            return self._socket


def _text_file():
    return tempfile.TemporaryFile("w+")


def _conditions(environment):
    """What a fork cannot change. Headend reads its own variables only when a command runs."""
    variables = {name: value for name, value in environment.items() if not name.startswith(("HEADEND_", "PYTEST_"))}
    return variables, resource.getrlimit(resource.RLIMIT_NOFILE)


fork_server = ForkServer()
