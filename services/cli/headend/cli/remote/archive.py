"""Finding a stream's archive, and printing what was found. The archive key is never printed."""

from collections.abc import Mapping, Sequence

from headend.archive import Span, Stretch
from headend.archive.times import to_text
from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.link import renderer_link
from headend.cli.terminal.output import Row, print_table, warn
from headend.cli.terminal.times import length, shown
from headend.model.names import HIDDEN
from headend.v1.renderer_pb2 import LocateArchiveRequest, LocateArchiveResponse
from headend.v1.renderer_pb2_grpc import RendererServiceStub


async def locate_archive(servers: Servers, stream: str) -> LocateArchiveResponse:
    request = LocateArchiveRequest(name=stream)
    async with renderer_link(servers) as link:
        stub = RendererServiceStub(link.channel)
        located: LocateArchiveResponse = await link.call(lambda: stub.LocateArchive(request))
    if located.archive_key == HIDDEN:
        raise CommandError("reading an archive needs its key, which a read-only token is not given: use an admin token")
    if located.absent_streamers and not located.peers:
        raise CommandError(f"no machine with an archive of {stream} is online: {', '.join(located.absent_streamers)}")
    if not located.peers:
        raise CommandError(
            f"no machine serves an archive of {stream}: it does not record, is disabled, or its machines are offline."
            " `headend layout` shows where it is assigned."
        )
    return located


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
