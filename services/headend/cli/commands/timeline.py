"""`headend timeline`: what is recorded of a stream, and where."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName
from headend.cli.flags.options import option
from headend.cli.terminal.output import print_json
from headend.cli.terminal.times import TIME_FORMS, parse_time

_BEFORE_ANY_RECORDING = datetime.fromtimestamp(0, UTC)
_RANGE_IF_EMPTY = timedelta(days=1)


@client_command
async def timeline(
    servers: Servers,
    stream: StreamName,
    since: Annotated[str | None, option("from", f"{TIME_FORMS}  [default: the first recording]", "TIME")] = None,
    until: Annotated[str, option("to", "The end, in the same forms.", "TIME")] = "now",
    as_json: AsJson = False,
) -> None:
    """Show what is recorded of a stream, where, and the gaps."""
    now = datetime.now(UTC)
    end = parse_time("--to", until, now)
    start = _BEFORE_ANY_RECORDING if since is None else parse_time("--from", since, now)
    if start >= end:
        raise CommandError("--from must be before --to", BAD_INPUT)

    from headend.archive import Span, read_timeline
    from headend.archive.timeline import merge
    from headend.cli.remote.archive import locate_archive
    from headend.cli.terminal.coverage import coverage_row, print_coverage, span_row, warn_of

    found = await read_timeline(stream, await locate_archive(servers, stream), start, end, timeout=servers.timeout)
    if since is None:
        start = found.stretches[0].start if found.stretches else end - _RANGE_IF_EMPTY
        found = merge(found.spans, found.unreachable, start, end)
    if as_json:
        spans = {streamer: [span_row(span) for span in its] for streamer, its in found.spans.items()}
        coverage = coverage_row(found.stretches, found.gaps, found.unreachable)
        print_json({"stream": stream, **span_row(Span(start, end)), **coverage, "spans": spans})
    else:
        print_coverage(found.stretches, found.gaps, found.unreachable)
    warn_of(found.unreachable)
    if not found.spans:
        raise CommandError(f"no machine that serves {stream} could be read, so nothing is known of its recordings")
