"""`make bench`: runs the cases, then prints the manual's tables from the medians."""

import argparse
import asyncio
import gc
import statistics
import sys
from collections import defaultdict
from types import SimpleNamespace

from headend.programs.open_files import allow_many_open_files
from tests.benchmarks.cases import CASES
from tests.benchmarks.tables import Medians, tables
from tests.support.programs import extend_path

_COUNTED_AT_WORST = ("marked", "failed_reports")
# Each of these takes minutes, so that a short disturbance counts for little in it.
_RUN_ONCE = ("million", "apart", "doubled", "heartbeats", "released_heartbeats", "commands", "status", "takeover")


def _in_a_line(figures):
    return " ".join(f"{key}={value:.4g}" for key, value in figures.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}; all by default")
    parser.add_argument("--runs", type=int, help=f"by default 3, and 1 of {', '.join(_RUN_ONCE)}")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    extend_path()
    allow_many_open_files()
    gc.disable()  # a pause of the harness would be counted against the server

    samples = defaultdict(lambda: defaultdict(list))
    for run in range(options.runs or 3):
        for name in options.cases or CASES:
            if run and not options.runs and name in _RUN_ONCE:
                continue
            figures = asyncio.run(CASES[name]())
            gc.collect()
            print(name, _in_a_line(figures), file=sys.stderr, flush=True)
            for key, value in figures.items():
                samples[name][key].append(value)
    medians = Medians()
    for name, case in samples.items():
        figures = {key: (max if key in _COUNTED_AT_WORST else statistics.median)(each) for key, each in case.items()}
        medians[name] = SimpleNamespace(**figures)
        print("median of", name, _in_a_line(figures), file=sys.stderr)
    print(*tables(medians), sep="\n\n")


if __name__ == "__main__":
    main()
