"""`make bench`: runs the cases, then prints the manual's table from the medians."""

import argparse
import asyncio
import gc
import statistics
import sys
from collections import defaultdict
from types import SimpleNamespace

from headend.programs.open_files import allow_many_open_files
from tests.benchmarks.cases import CASES
from tests.support.programs import extend_path


def rows(m):
    """Each measure: its title, the figures, the target, and whether it is met."""
    nomad, flat, kafka, small, large = m.nomad, m.flat, m.kafka, m.small, m.large
    for title, ours, least in (("`flat 1000 10000`, cold", flat, 20), ("The same on Kafka", kafka, 10)):
        speed = nomad.cold_s / ours.cold_s
        figures = f"{ours.cold_s:.2f} s; Nomad {nomad.cold_s:.1f} s"
        yield title, figures, f"{speed:.1f} times as fast", f"at least {least}", speed >= least
    for title, ours, theirs, against, unit, most in (
        ("One more stream", flat.one_more_ms, nomad.one_more_ms, "Nomad", "ms", 1),
        ("The same on Kafka", kafka.one_more_ms, nomad.one_more_ms, "Nomad", "ms", 5),
        ("One streamer offline", m.failover.failover_ms, nomad.failover_ms, "Nomad", "ms", 1),
        ("Memory", flat.mib, nomad.mib, "Nomad", "MiB", 0.5),
        ("`flat 5000 100000`, cold", large.cold_s, small.cold_s, "`flat 500 10000`", "s", 12),
        ("Its memory", large.mib, small.mib, "`flat 500 10000`", "MiB", 12),
        ("One more stream at 100,000", large.one_more_ms, small.one_more_ms, "at 10,000", "ms", 2),
        ("Restart at 100,000", large.restart_s, large.cold_s, "cold", "s", 1),
        ("`mixed 200 20000`, per decision", m.mixed.decision_us, flat.cold_s * 100, "`flat`", "µs", 3),
        ("`tight 1000 20000`, per decision", m.tight.decision_us, flat.cold_s * 100, "`flat`", "µs", 3),
        ("Half of 20,000 demands unmet, per decision", m.unmet.decision_us, flat.cold_s * 100, "`flat`", "µs", 3),
        ("Half of 1,000 streamers offline at once", m.half.event_s, m.half.cold_s, "cold", "s", 1),
        ("The same on Kafka", m.half_kafka.event_s, m.half_kafka.cold_s, "cold", "s", 1),
        ("A new edge joins 20,000 streams", m.edge.event_s, m.edge.cold_s, "cold", "s", 1),
        ("The same on Kafka", m.edge_kafka.event_s, m.edge_kafka.cold_s, "cold", "s", 1),
    ):
        figures = f"{ours:.3g} {unit}; {against} {theirs:.3g} {unit}"
        yield title, figures, f"{ours / theirs:.2f} times", f"at most {most}", ours <= most * theirs
    beats = m.heartbeats
    yield "`mixed 200 20000`, in all", f"{m.mixed.cold_s:.1f} s", f"{m.mixed.decisions:,} decisions", "none set", None
    figures = f"{beats.idle_reports_per_s:,.0f} reports/s answered"
    yield "5,000 streamers reporting every 2 s", figures, "of 2,500 due", "none set", None
    figures = (
        f"apply {beats.cold_s:.1f} s; {beats.reports_per_s:,.0f} reports/s answered; {beats.failed_reports:,.0f} failed"
    )
    title = "The same during a 100,000-stream apply"
    yield title, figures, f"{beats.marked} marked signal lost in the worst run", "none", not beats.marked


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}; the table needs all")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    extend_path()
    allow_many_open_files()
    gc.disable()  # a pause of the harness would be counted against the server

    samples = defaultdict(lambda: defaultdict(list))
    for _ in range(options.runs):
        for name in options.cases or CASES:
            figures = asyncio.run(CASES[name]())
            gc.collect()
            print(name, *(f"{key}={value:.4g}" for key, value in figures.items()), file=sys.stderr, flush=True)
            for key, value in figures.items():
                samples[name][key].append(value)
    if options.cases:
        return
    medians = {
        name: SimpleNamespace(**{key: (max if key == "marked" else statistics.median)(v) for key, v in case.items()})
        for name, case in samples.items()
    }
    print("| Measure | Figures | Result | Target | Met |\n|---|---|---|---|---|")
    for *cells, met in rows(SimpleNamespace(**medians)):
        print("|", " | ".join([*cells, {True: "yes", False: "**no**", None: "-"}[met]]), "|")


if __name__ == "__main__":
    main()
