"""The tables of docs/performance.md, from the medians of the cases. A row whose cases were not run is left out."""

import contextlib

_HEADING = "| Measure | Figures | Result | Target | Met |\n|---|---|---|---|---|"
_PAGES = {
    "page": "The first page of streams",
    "later_page": "A page in the middle",
    "assignments_page": "A page of assignments",
    "health_page": "A page of stream health",
    "console_page": "The console's list of streams",
    "preview": "A preview of one stream",
}
_FILES = {
    "apply": "`apply`",
    "apply_again": "`apply`, unchanged",
    "plan": "`plan`",
    "import": "`import`",
    "export": "`export`",
    "list": "`stream list`",
}
_PROCESSES = ("inventory", "placement", "renderer", "postgres", "kafka")


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _row(title, figures, result, target="none set", met=None):
    verdict = {True: "yes", False: "**no**", None: "-"}[met]
    return f"| {title} | {figures} | {result} | {target} | {verdict} |"


def _faster(title, ours, theirs, unit, least):
    figures = f"{_figure(ours)} {unit}; Nomad {_figure(theirs)} {unit}"
    return _row(title, figures, f"{theirs / ours:.3g} times as fast", f"at least {least}", theirs >= least * ours)


def _at_most(title, ours, theirs, against, unit, most):
    figures = f"{_figure(ours)} {unit}; {against} {_figure(theirs)} {unit}"
    return _row(title, figures, f"{ours / theirs:.2f} times", f"at most {most:.2g}", ours <= most * theirs)


def _beside_nomad(m):
    yield lambda: _faster("`flat 1000 10000`, cold", m.flat.cold_s, m.nomad.cold_s, "s", 50)
    yield lambda: _faster("The same on Kafka", m.kafka.cold_s, m.nomad.cold_s, "s", 40)
    yield lambda: _faster("One more stream", m.flat.one_more_ms, m.nomad.one_more_ms, "ms", 3)
    yield lambda: _faster("The same on Kafka", m.kafka.one_more_ms, m.nomad.one_more_ms, "ms", 1)
    yield lambda: _faster("One streamer offline", m.failover.failover_ms, m.nomad.failover_ms, "ms", 1)
    yield lambda: _at_most("Memory", m.flat.mib, m.nomad.mib, "Nomad", "MiB", 1 / 3)
    yield lambda: _at_most("`headend status`", m.status.ours_ms, m.status.nomad_ms, "`nomad status`", "ms", 5)


def _growth(m):
    def memory():
        peak = m.million.peak_mib
        figures = f"{peak:,.0f} MiB; {m.million.mib:,.0f} MiB after the cold run"
        return _row("Peak memory at 1,000,000", figures, f"{peak / 1024:.2f} GiB", "at most 4 GiB", peak <= 4096)

    def resumed(case):
        title = "The same, until every watch has resumed"
        return _row(title, f"{_figure(case.resumed_s)} s", f"{case.resumed_s / case.cold_s:.2f} times")

    yield lambda: _at_most("A stream at 1,000,000, cold", m.million.cold_s, m.small.cold_s * 50, "at 20,000", "µs", 1.3)
    yield memory
    yield lambda: _at_most(
        "One more stream at 1,000,000", m.million.one_more_ms, m.small.one_more_ms, "at 20,000", "ms", 2
    )
    yield lambda: _at_most("Restart at 100,000", m.large.restart_s, m.large.cold_s, "cold", "s", 0.25)
    yield lambda: resumed(m.large)
    yield lambda: _at_most("Restart at 1,000,000", m.million.restart_s, m.million.cold_s, "cold", "s", 0.25)
    yield lambda: resumed(m.million)


def _harder_cases(m):
    def decision(title, case):
        return lambda: _at_most(
            f"{title}, per decision", getattr(m, case).decision_us, m.flat.cold_s * 100, "`flat`", "µs", 3
        )

    def event(title, case):
        return lambda: _at_most(title, getattr(m, case).event_s, getattr(m, case).cold_s, "cold", "s", 1)

    yield decision("`mixed 200 20000`", "mixed")
    yield decision("`tight 1000 20000`", "tight")
    yield decision("Half of 20,000 demands unmet", "unmet")
    yield event("Half of 1,000 streamers offline at once", "half")
    yield event("The same on Kafka", "half_kafka")
    yield event("A new edge joins 20,000 streams", "edge")
    yield event("The same on Kafka", "edge_kafka")


def _heartbeats(m):
    def rate(title, key, least=None):
        ours, released = getattr(m.heartbeats, key), m.released_heartbeats.unary_per_cpu_s
        cells = title, f"{ours:,.0f}; release 1 {released:,.0f}", f"{ours / released:.2f} times"
        return _row(*cells, f"at least {least}", ours >= least * released) if least else _row(*cells)

    def write():
        busy, quiet = m.heartbeats.busy_create_ms, m.heartbeats.quiet_create_ms
        return _row("A write beside a busy fleet", f"{busy:.3g} ms; quiet {quiet:.3g} ms", f"{busy / quiet:.2f} times")

    def during_an_apply():
        beats = m.heartbeats
        figures = f"apply {beats.cold_s:.1f} s; {beats.reports_per_s:,.0f} of 2,500 reports a second answered"
        result = f"{beats.failed_reports} failed and {beats.marked} marked signal lost, in the worst run"
        title = "Reports during a 100,000-stream apply"
        return _row(title, figures, result, "none", not beats.failed_reports and not beats.marked)

    yield lambda: rate("Reports for each second of a full core", "streamed_per_cpu_s", 4)
    yield lambda: rate("The same at 2,500 reports a second", "steady_per_cpu_s")
    yield lambda: rate("A full core, by `ReportStatus`", "unary_per_cpu_s")
    yield during_an_apply
    yield write


def _commands(m):
    def compare(title, large, small, against, unit, most):
        return lambda: _at_most(title, getattr(m.commands, large), getattr(m.commands, small), against, unit, most)

    for key, title in _PAGES.items():
        yield compare(f"{title}, at 100,000", f"{key}_100k_ms", f"{key}_1k_ms", "at 1,000", "ms", 2)
    for key, title in _FILES.items():
        yield compare(f"{title}, of 100,000", f"{key}_100k_s", f"{key}_10k_s", "of 10,000", "s", 10)


def _apart(m):
    def row(title, key):
        def cell(name):
            pair = [getattr(case, f"{name}_{key}", None) for case in (m.apart, m.doubled)]
            return "" if None in pair else " → ".join(f"{value:,.0f}" for value in pair)

        return lambda: f"| {title} | {' | '.join(map(cell, _PROCESSES))} |"

    yield row("µs for a report that changes nothing", "report_us")
    yield row("µs more for a report that changes a status", "change_us")
    yield row("µs for a new stream", "stream_us")
    yield row("MiB without streams", "empty_mib")
    yield row("MiB with them", "mib")


def tables(medians):
    """Yield each table that has a row, as Markdown."""
    apart = "| One copy → two | Inventory | Placement | Renderer | PostgreSQL | Kafka |\n|---|---|---|---|---|---|"
    ratios = (_beside_nomad, _growth, _harder_cases, _heartbeats, _commands)
    for heading, table in (*((_HEADING, each) for each in ratios), (apart, _apart)):
        rows = []
        for row in table(medians):
            with contextlib.suppress(NotRunError):
                rows.append(row())
        if rows:
            yield "\n".join([heading, *rows])


class NotRunError(Exception):
    """A row needs a case that was not run."""


class Medians(dict):
    """The figures of each case that was run, as attributes."""

    def __getattr__(self, case):
        if case not in self:
            raise NotRunError(case)
        return self[case]
