"""`headend gaps`: the holes in the recordings of a whole fleet."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import duration_option, option
from headend.cli.terminal.output import print_json, print_table, warn
from headend.cli.terminal.times import TIME_FORMS, length, parse_time, shown
from headend.model.wording import counted

if TYPE_CHECKING:
    from headend.archive import StreamGaps

# The newest video is not on disk yet, and would be a gap in every stream.
_UNWRITTEN = timedelta(seconds=5)


@client_command
async def gaps(
    servers: Servers,
    since: Annotated[str, option("from", TIME_FORMS, "TIME")] = "-1d",
    until: Annotated[str, option("to", "The end, in the same forms.", "TIME")] = "now",
    namespace: Annotated[str | None, option("namespace", "Only the streams of this namespace.", "NAME")] = None,
    labels: Annotated[list[str] | None, option("label", "Only streams with this label. Repeatable.", "LABEL")] = None,
    least: Annotated[timedelta, duration_option("min-length", "Leave out shorter gaps.", "1s")] = timedelta(seconds=1),
    as_json: AsJson = False,
) -> None:
    """List the gaps in the recordings of every stream that records.

    The exit status is 1 if some range is unknown, because a machine that may hold it could not be read.
    """
    now = datetime.now(UTC)
    start, end = parse_time("--from", since, now), min(parse_time("--to", until, now), now - _UNWRITTEN)
    if start >= end:
        raise CommandError(f"--from must be before --to, and over {_UNWRITTEN.seconds}s ago", BAD_INPUT)

    from headend.archive import Span, read_gaps
    from headend.cli.remote.archive import list_archives
    from headend.cli.terminal.coverage import span_row

    listed = await list_archives(servers, namespace, labels or [])
    found = await read_gaps(listed, start, end, now=now, least=least, timeout=servers.timeout)
    disabled = [stream.name for chunk in listed for stream in chunk.streams if stream.disabled]
    unreachable = dict(sorted(item for stream in found for item in stream.unreachable.items()))
    if as_json:
        rows = [
            {
                "stream": stream.stream,
                "gaps": [span_row(gap) for gap in stream.gaps],
                "unknown": [span_row(gap) for gap in stream.unknown],
                "unreachable": dict(stream.unreachable),
            }
            for stream in found
        ]
        print_json({**span_row(Span(start, end)), "streams": rows, "disabled": disabled, "unreachable": unreachable})
    else:
        _print(found, len(disabled))
    for streamer, why in unreachable.items():
        warn(f"could not read every archive on {streamer}: {why}")
    if not (found or disabled):
        warn("no stream that records matches" if namespace is not None or labels else "no stream records")
    if unknown := sum(bool(stream.unknown) for stream in found):
        raise CommandError(f"the answer is incomplete for {counted(unknown, 'stream')}")


def _print(found: Sequence["StreamGaps"], disabled: int) -> None:
    with_gaps, unknown = sum(bool(stream.gaps) for stream in found), sum(bool(stream.unknown) for stream in found)
    counts = [f"{len(found) - with_gaps - unknown:,} complete", f"{with_gaps:,} with gaps", f"{unknown:,} unknown"]
    print(f"{counted(len(found), 'stream')}: {', '.join(counts)}", end="")
    print(f"; {disabled:,} more disabled, and not checked" if disabled else "")
    rows = []
    for stream in found:
        state = f"unknown: cannot read {', '.join(stream.unreachable)}" if stream.unknown else "gap"
        for gap in stream.gaps or stream.unknown:
            rows.append([stream.stream, shown(gap.start), shown(gap.end), length(gap.start, gap.end), state])
    if rows:
        print_table(["stream", "from", "to", "length", "state"], rows)
