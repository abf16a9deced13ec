"""Imports Headend once, and forks a `headend` command for each request. `tests.support.forks` is its client.

Standard input is a socket of packets. Each request is a packet of JSON with the command's arguments, environment and
folder, and four descriptors: its three standard streams, and a pipe. For each request the server forks a supervisor,
which forks the command and writes two lines to the pipe: the command's pid, and later its exit status.

Nothing here may start a thread or use gRPC before the fork. The server ends with its client, and takes the commands
with it.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import threading
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
_LONGEST_REQUEST = 1 << 20
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl

# Alembic runs its scripts itself, and the clouds' libraries are large and seldom needed.
_NOT_IMPORTED = {"migrations", "__main__", "azure", "s3"}
_LOADED_BY_SQLALCHEMY = ("psycopg", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite")


def _import_headend():
    gc.disable()
    for root in (_ROOT / "libs", _ROOT / "services"):
        for file in sorted(root.glob("headend/**/*.py")):
            parts = file.relative_to(root).with_suffix("").parts
            if _NOT_IMPORTED.isdisjoint(parts):
                importlib.import_module(".".join(parts).removesuffix(".__init__"))
    for name in _LOADED_BY_SQLALCHEMY:
        importlib.import_module(name)
    gc.freeze()  # a collection would write to every page, and so make each command copy them
    gc.enable()
    assert threading.active_count() == 1, "importing Headend started a thread, which a fork would lose"


def _fork():
    """Forks a child that is killed when this process dies."""
    parent = os.getpid()
    if (child := os.fork()) == 0:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)
        if os.getppid() != parent:
            os._exit(1)
    return child


def _serve():
    """Returns only in a forked command, with its request and its standard streams."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # after Ctrl-C, tests still wait for their commands
    with socket.socket(fileno=os.dup(0)) as client:
        while True:
            request, descriptors, _, _ = socket.recv_fds(client, _LONGEST_REQUEST, 4)
            if not request:
                os._exit(0)
            if _fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
    *streams, report = descriptors
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if command := _fork():
        try:
            os.write(report, b"%d\n" % command)
            os.write(report, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        finally:
            os._exit(0)
    os.close(report)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return json.loads(request), streams


def _run(request, streams):
    """Runs the installed script. Python then exits as it always does, with its threads, hooks and status."""
    for number, (name, stream) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        old = getattr(sys, name)
        os.dup2(stream, number)
        os.close(stream)
        buffering = 1 if old.line_buffering or old.write_through else -1
        new = open(number, old.mode, buffering, old.encoding, old.errors, "\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv = request["command"]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _import_headend()
    _run(*_serve())
