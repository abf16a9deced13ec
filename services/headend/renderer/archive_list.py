"""Where the archives of all recorded streams lie, for `ListArchives`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from headend.model.stream import Dvr
from headend.renderer.entries import RenderContext, archive_peers
from headend.renderer.fleet import Fleet
from headend.renderer.holds import held_copies
from headend.renderer.inputs import Layout
from headend.renderer.keys import Purpose
from headend.v1.renderer_pb2 import ListArchivesRequest, ListArchivesResponse
from headend.v1.stream_pb2 import Stream

_STREAMS_PER_CHUNK = 200  # some milliseconds of work


def archive_chunks(fleet: Fleet, request: ListArchivesRequest) -> Iterator[ListArchivesResponse]:
    """Yields the streams that record and match, in order of name. The fleet may change between chunks."""
    recording, labels = fleet.recording(), set(request.labels)
    every_namespace = not request.HasField("namespace")
    names = sorted(name for name, namespace in recording.items() if every_namespace or namespace == request.namespace)
    holders: Mapping[str, list[str]] | None = None
    with_lost_disks = {streamer: machine for streamer, machine in fleet.machines.items() if machine.lost_disks}
    for first in range(0, len(names), _STREAMS_PER_CHUNK):
        chunk = ListArchivesResponse()
        for stream, layout, context in filter(None, map(fleet.stream, names[first : first + _STREAMS_PER_CHUNK])):
            if holders is None:
                holders = _holders(context)
            if stream.HasField("dvr") and labels.issubset(stream.labels):
                lost = (streamer for streamer, machine in with_lost_disks.items() if machine.may_hold(stream.name))
                holding = sorted({*holders[stream.name], *lost})
                _add(chunk, stream, layout, context, holding, held=bool(fleet.holds.of(stream.name)))
                chunk.streams[-1].former_archives.extend(fleet.former_archives(stream.name))
        yield chunk


def _holders(context: RenderContext) -> Mapping[str, list[str]]:
    """Returns the machines that report an archive, by stream."""
    holders = defaultdict(list)
    for streamer, machine in sorted(context.machines.items()):
        for name in machine.archives:
            holders[name].append(streamer)
    return holders


def _add(
    chunk: ListArchivesResponse,
    stream: Stream,
    layout: Layout,
    context: RenderContext,
    holders: list[str],
    *,
    held: bool,
) -> None:
    serving = archive_peers(stream, layout, context) | (held_copies(stream.name, layout, context) if held else {})
    archive = chunk.streams.add(name=stream.name, disabled=stream.disabled, streamers=serving)
    archive.archive_key = context.keys.of(Purpose.ARCHIVE, stream.name)
    archive.retention.FromTimedelta(stream.dvr.retention.ToTimedelta() or Dvr().retention)
    chunk.archive_urls.update({streamer: peer.archive_url for streamer, peer in serving.items()})
    for streamer in holders:
        if streamer not in serving and (machine := context.machines.get(streamer)):
            (archive.unserved_streamers if machine.online else archive.absent_streamers).append(streamer)
