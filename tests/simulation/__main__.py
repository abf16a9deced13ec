"""Runs COUNT seeds from FIRST. A single seed, or the first to fail, is printed in full."""

import argparse
import gc
import sys
import time
from collections import Counter

from tests.simulation.components import CORRECT
from tests.simulation.world import simulate


def main(arguments=None, components=CORRECT):
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    options = parser.parse_args(arguments)
    gc.freeze()  # or each full collection walks all that was imported
    counts, steps, failed, started = Counter(), 0, 0, time.monotonic()
    for seed in range(options.first, options.first + options.count):
        run = simulate(seed, components)
        counts.update(run.counts)
        steps += run.steps
        if options.count == 1 or (run.failure and not failed):
            print(run.transcript(), flush=True)
        elif run.failure:
            print(f"seed {seed}: {run.failure}", flush=True)
        failed += bool(run.failure)
    for name, count in sorted(counts.items()):
        print(f"{count:>12,}  {name}")
    faults = sum(count for name, count in counts.items() if name.startswith("fault: "))
    print(f"{options.count:,} seeds, {steps:,} steps, {faults:,} faults, {failed:,} failed")
    print(f"{time.monotonic() - started:.1f} s, {time.process_time():.1f} s of CPU", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
