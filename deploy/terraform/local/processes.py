"""Starts, rolls and stops the processes of the local target. It is no supervisor: it restarts nothing by itself.

A process inherits a lock on the file that holds its id. So it runs just as long as the file is locked, and an id that
the system has given to another process is never signalled.
"""

import argparse
import csv
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

READY_SECONDS = 120
STOP_SECONDS = 35
ROUTER = "router"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def running(name: str) -> dict[str, Any] | None:
    with open(f"{name}.process", "a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            return json.load(file)
    return None


def runs(name: str, what: object) -> bool:
    return (process := running(name)) is not None and process["runs"] == what


def start(name: str, command: Sequence[str], what: object) -> None:
    with open(f"{name}.process", "w") as file, open(f"{name}.log", "a") as log:
        fcntl.flock(file, fcntl.LOCK_EX)
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[file.fileno()], process_group=0
        )
        json.dump({"pid": process.pid, "runs": what}, file)


def stop(names: Iterable[str]) -> None:
    left = list(names)
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in filter(None, map(running, left)):
            with suppress(ProcessLookupError):
                os.kill(process["pid"], number)
        if within(STOP_SECONDS, lambda: not any(map(running, left))):
            return
    sys.exit(f"cannot stop {', '.join(filter(running, left))}")


def within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return met


def fetched(address: str, path: str) -> str:
    with suppress(OSError), _direct.open(f"http://{address}{path}", timeout=5) as answer:
        return answer.read().decode()
    return ""


def routed(page: str, service: str) -> set[str]:
    """The replicas that pass the router's check."""
    rows = csv.DictReader(fetched(page, "/;csv").splitlines())
    return {row["svname"] for row in rows if row["# pxname"] == service and row["status"] == "UP"} - {"BACKEND"}


def answers(replica: dict[str, Any]) -> bool:
    # All placements but one are on standby, which is alive and not ready.
    path = "/livez" if replica["service"] == "placement" else "/healthz"
    return bool(running(replica["name"]) and fetched(replica["http"], path))


def is_ready(replica: dict[str, Any], page: str) -> bool:
    passing = routed(page, replica["service"])
    return answers(replica) and (bool(passing) if replica["service"] == "placement" else replica["name"] in passing)


def await_ready(name: str, ready: Callable[[], bool]) -> None:
    if not (within(READY_SECONDS, lambda: not running(name) or ready()) and running(name)):
        trouble = f"is not ready after {READY_SECONDS} s" if running(name) else "has ended"
        log = Path(f"{name}.log").resolve()
        last = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
        sys.exit(f"{name} {trouble}, so the roll-out stops here. The end of {log}:\n{last}")


def roll(router: dict[str, str], sets: list[list[dict[str, Any]]]) -> None:
    """One replica of each service at a time, and those that are down first, so that a repeat takes no last one away."""
    if not runs(ROUTER, router):
        stop([ROUTER])
        Path("haproxy.cfg").write_text(router["config"])
        start(ROUTER, ["haproxy", "-db", "-f", "haproxy.cfg"], router)
    await_ready(ROUTER, lambda: bool(fetched(router["page"], "/;csv")))
    wanted = [replica for replicas in sets for replica in replicas]
    down = [replica for replica in wanted if not answers(replica)]
    for replicas in (down, *sets):
        stale = [replica for replica in replicas if not runs(replica["name"], replica)]
        stop(replica["name"] for replica in stale)
        for replica in stale:
            start(replica["name"], replica["command"], replica)
        for replica in replicas:
            await_ready(replica["name"], partial(is_ready, replica, router["page"]))
    stop(_known() - {ROUTER, *(replica["name"] for replica in wanted)})


def _known() -> set[str]:
    return {file.stem for file in Path().glob("*.process")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("roll").add_argument("processes", type=json.loads)
    verbs.add_parser("stop")
    given = parser.parse_args()
    try:
        given.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.chdir(given.folder)
        if given.verb == "roll":
            roll(**given.processes)
        else:
            stop(_known() - {ROUTER})
            stop([ROUTER])
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
