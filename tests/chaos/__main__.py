"""Break a real cluster while clients write, and check its history. docs/chaos.md describes the run."""

import argparse
import asyncio
import os
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.bugs import BUGS
from tests.chaos.cluster import Timing
from tests.chaos.faults import schedule
from tests.chaos.history import CHECKS
from tests.chaos.run import Run
from tests.chaos.topics import LONGEST_RUN
from tests.support.forks import fork_server
from tests.support.programs import ROOT, extend_path

_SHOWN = 10  # violations of each check


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="chooses the faults")
    parser.add_argument("--minutes", type=float, default=10, help="how long the faults go on (default: 10)")
    parser.add_argument("--no-upgrade", action="store_true", help="start on this tree, and not on the release")
    parser.add_argument("--bug", choices=BUGS, help="plant this bug, and inflict the faults that bring it out")
    parser.add_argument("--keep", action="store_true", help="keep the logs and the data of a run that passes")
    flags = parser.parse_args()
    if not 0 < flags.minutes * 60 <= LONGEST_RUN:
        parser.error(f"--minutes must be above 0 and at most {LONGEST_RUN // 60}")
    return flags


async def run(flags, folder):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    rounds = BUGS[flags.bug].rounds if flags.bug else schedule(flags.seed)
    upgrade = not (flags.no_upgrade or flags.bug)
    return await Run(folder, flags.seed, rounds, flags.minutes * 60, Timing(), upgrade=upgrade, bug=flags.bug).run()


def report(history):
    """Print the counts and the verdict, and return the exit status."""
    faults = sum(count for name, count in history.counts.items() if name.startswith("faults"))
    for name, count in sorted({**history.counts, "faults": faults}.items()):
        print(f"{count:>9,}  {name}")
    for check in CHECKS:
        found = [text for broken, text in history.violations if broken == check]
        if found:
            print(f"NOT TRUE, {len(found):,} times: {check}", *found[:_SHOWN], sep="\n    ")
    for doubt in history.doubts:
        print(f"IN DOUBT: {doubt}")
    if history.violations or history.doubts:
        return 1 if history.violations else 3
    print("passed:", "; ".join(CHECKS))
    return 0


def main():
    flags = parse()
    extend_path()
    os.environ["PYTHONPATH"] = str(ROOT / "tests/support/steady_cpu")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    fork_server.enable()
    folder = Path(tempfile.mkdtemp(prefix="headend-chaos-"))
    print(f"seed {flags.seed}, {flags.minutes:g} minutes, logs in {folder}", flush=True)
    status = report(asyncio.run(run(flags, folder)))
    if status == 0 and not flags.keep:
        shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    sys.exit(main())
