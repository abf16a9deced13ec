"""What is recorded of a stream, and where, as commands print it. Importing this loads the archive's client."""

from collections.abc import Mapping, Sequence

from headend.archive import Span, Stretch
from headend.archive.times import to_text
from headend.cli.terminal.output import Row, print_table, warn
from headend.cli.terminal.times import length, shown


def span_row(span: Span | Stretch) -> Row:
    return {"start": to_text(span.start), "end": to_text(span.end)}


def coverage_row(stretches: Sequence[Stretch], gaps: Sequence[Span], unreachable: Mapping[str, str]) -> Row:
    return {
        "stretches": [{"streamer": stretch.streamer, **span_row(stretch)} for stretch in stretches],
        "gaps": [span_row(gap) for gap in gaps],
        "unreachable": dict(unreachable),
    }


def print_coverage(stretches: Sequence[Stretch], gaps: Sequence[Span], unreachable: Mapping[str, str]) -> None:
    missing = f"(gap, unless on {', '.join(unreachable)})" if unreachable else "(gap)"
    parts = [(part.start, part.end, part.streamer) for part in stretches]
    parts += [(gap.start, gap.end, missing) for gap in gaps]
    rows = [[shown(start), shown(end), length(start, end), source] for start, end, source in sorted(parts)]
    print_table(["from", "to", "length", "streamer"], rows)


def warn_of(unreachable: Mapping[str, str]) -> None:
    for streamer, why in unreachable.items():
        warn(f"could not read the archive on {streamer}: {why}")
