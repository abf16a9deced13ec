"""Where a stream is watched, where it is pushed, and where its archive lies."""

from collections.abc import Container, Iterator, Mapping

from headend.model.stream import PUBLISH_SOURCE
from headend.model.unreadable import NOT_ASSIGNED, machine_obstacles, stream_obstacles
from headend.renderer.entries import RenderContext, archive_peers, runs_standby
from headend.renderer.inputs import UNKNOWN_MACHINE, Layout, Machine
from headend.renderer.keys import Purpose
from headend.v1.layout_pb2 import (
    ROLE_DVR_BACKUP,
    ROLE_DVR_PARTS,
    ROLE_DVR_RECORD,
    ROLE_INGEST,
    ROLE_STANDBY,
    UnreadableArchive,
)
from headend.v1.renderer_pb2 import LocateArchiveResponse, LocateStreamResponse
from headend.v1.stream_pb2 import Stream
from headend.wire.health import has_video
from headend.wire.streams import stream_from_proto
from headend.wire.unreadable import unreadable_to_proto


def is_pushed(stream: Stream) -> bool:
    return PUBLISH_SOURCE in stream.sources


def live_streamers(
    stream: Stream, layout: Layout, context: RenderContext, protocol: str = "", *, by_link: bool = False
) -> list[str]:
    """Returns the streamers among which a viewer of live video is to be sent to one: the edges, else the ingest.

    Each is online and has applied the stream. Edges have nothing to pull from an ingest that has not. Those that lack
    the protocol, or cannot check the viewer's link, are returned only if there is no other. A standby that stands in
    counts as the ingest, and then only the edges count that can turn to it.
    """
    edges = [edge for edge, machine in _online(layout.edges, context) if _can_serve(machine, stream.name)]
    ingests = online_ingests(stream, layout, context)
    if layout.standby in ingests:
        edges = [edge for edge in edges if context.machines[edge].settings.knows_standby]
    applied = [name for name in ingests if _has_applied(context.machines[name], stream.name)][:1]
    if ingests and not applied:
        return []

    def suited(names: list[str]) -> list[str]:
        return [name for name in names if _suits(context.machines[name], protocol, by_link)]

    return suited(edges) or suited(applied) or edges or applied


def viewer_location(name: str, streamer: str, context: RenderContext) -> LocateStreamResponse:
    location = _location(name, streamer, context, "read")
    if hls := context.machines[streamer].public.hls:
        location.hls_url = f"{hls}/{name}/index.m3u8"
    return location


def archive_streamers(stream: Stream, layout: Layout, context: RenderContext, with_entry: Container[str]) -> list[str]:
    """Returns the streamers among which a viewer of the archive is to be sent to one: edges, else its own machines.

    An edge has no entry for a stream without an ingest, and fails one whose ingest has no video. It is the last resort
    then, since the archive plays all the same.
    """
    if not (peers := online_peers(stream, layout, context)):
        return []
    edges = [
        (name, machine)
        for name, machine in _online(layout.edges, context)
        if machine.view.view and name in with_entry and _has_applied(machine, stream.name)
    ]
    return (
        [name for name, machine in edges if stream.name not in machine.failing]
        or [name for name in peers if context.machines[name].view.view]
        or [name for name, _ in edges]
    )


def snapshot_streamers(stream: Stream, layout: Layout, context: RenderContext) -> list[str]:
    """Returns who can take a live picture and are equally good. A viewer may reach nothing but the edges."""
    for names in (live_streamers(stream, layout, context), online_ingests(stream, layout, context)):
        if able := [name for name in names if context.machines[name].view.view]:
            return able
    return []


def archive_is_incomplete(stream: Stream, layout: Layout, context: RenderContext) -> bool:
    """Tells whether a machine may hold part of the archive and does not serve it."""
    serving = set(online_peers(stream, layout, context))
    return any(machine.may_hold(stream.name) and name not in serving for name, machine in context.machines.items())


def online_ingests(stream: Stream, layout: Layout, context: RenderContext) -> list[str]:
    """Returns the ingests that are online. During a handover, the one from which the others pull is first.

    A standby that has video while that one has none stands in, and comes before them.
    """
    ingests = [name for name, _ in _online(tuple(dict.fromkeys((layout.ingest, *_ingests(layout)))), context)]
    if (
        layout.ingest
        and runs_standby(layout.standby, stream, context)
        and _has_video(layout.standby, stream.name, context)
        and not _has_video(layout.ingest, stream.name, context)
    ):
        return [layout.standby, *ingests]
    return ingests


def online_peers(stream: Stream, layout: Layout, context: RenderContext) -> list[str]:
    """Returns the machines that serve part of the archive and are online."""
    return [name for name, _ in _online(tuple(archive_peers(stream, layout, context)), context)]


def locate_encoder(stream: Stream, layout: Layout, context: RenderContext) -> LocateStreamResponse | None:
    """Returns where to push: to the ingest and to the standby, or to whichever of them is online.

    That is never a machine that is handing over, which would soon drop the encoder.
    """
    standbys = [
        name for name, role, _ in layout.holders if role == ROLE_STANDBY and runs_standby(name, stream, context)
    ]
    names = tuple(name for name in (*_ingests(layout), *standbys) if name not in layout.leaving)
    places = [_push_location(stream, name, context) for name, _ in _online(names, context)]
    if not places:
        return None
    if len(places) > 1:
        places[0].standby.CopyFrom(places[1])
    return places[0]


def place_for_output(
    location: LocateStreamResponse, name: str, context: RenderContext, *, second: bool
) -> LocateStreamResponse:
    """Returns which of the two places in `location` one of an encoder's two outputs is to push to.

    After a promotion the second output is on the ingest, and stays there. So an output goes to the one place that has
    no video, and by its number only when both have or neither has.
    """
    places = [location, location.standby] if location.HasField("standby") else [location]
    free = [place for place in places if not _has_video(place.streamer, name, context)] or places
    return free[-1 if second else 0]


def locate_archive(stream: Stream, layout: Layout, context: RenderContext) -> LocateArchiveResponse:
    """Returns the machines that serve the archive, most complete first, and those that are not online."""
    roles = {streamer: role for streamer, role, _ in layout.holders}
    best_first = [ROLE_DVR_RECORD, ROLE_INGEST, ROLE_DVR_BACKUP, ROLE_STANDBY, ROLE_DVR_PARTS]
    if stream.namespace in context.dvr_namespaces:  # the ingest holds only what it wrote earlier
        best_first[1:3] = ROLE_DVR_BACKUP, ROLE_INGEST
    serving = archive_peers(stream, layout, context)
    peers, machines = serving.values(), context.machines.items() if stream.HasField("dvr") else ()
    absent = (name for name, machine in machines if not machine.online and stream.name in machine.archives)
    return LocateArchiveResponse(
        peers=sorted(peers, key=lambda peer: (best_first.index(roles[peer.streamer]), peer.streamer in layout.leaving)),
        archive_key=context.keys.of(Purpose.ARCHIVE, stream.name),
        absent_streamers=sorted(name for name in absent if name not in serving),
    )


def unreadable_archives(
    name: str, stream: Stream | None, machines: Mapping[str, Machine], serving: Container[str], *, held: bool
) -> Iterator[UnreadableArchive]:
    """Yields the machines that hold part of the archive and are not `serving` it, each with the causes."""
    settings = stream and stream_from_proto(stream)
    records = held or bool(
        settings and settings.dvr
    )  # or else a disk's unnamed streams are no reason to expect footage
    for streamer in sorted(each for each, machine in machines.items() if machine.may_hold(name)):
        machine = machines[streamer]
        disks = [disk for disk in machine.lost_disks if name in disk.streams or (records and disk.may_hold(name))]
        if streamer not in serving and (disks or name in machine.archives):
            obstacles = [] if held else [*stream_obstacles(name, settings, machine.streamer)]
            obstacles += machine_obstacles(machine.streamer, machine.status)
            obstacles += (disk.obstacle(name) for disk in disks)
            yield unreadable_to_proto(streamer, obstacles or [NOT_ASSIGNED])


def _ingests(layout: Layout) -> list[str]:
    return [streamer for streamer, role, _ in layout.holders if role == ROLE_INGEST]


def _has_video(streamer: str, name: str, context: RenderContext) -> bool:
    machine = context.machines.get(streamer, UNKNOWN_MACHINE)
    entry = machine.reports.of(name) if machine.online else None
    return entry is not None and entry.role in (ROLE_INGEST, ROLE_STANDBY) and has_video(entry)


def _push_location(stream: Stream, streamer: str, context: RenderContext) -> LocateStreamResponse:
    # The stream's own path is then ffmpeg's to publish.
    converted = stream.HasField("transcode") or stream.name in context.machines[streamer].converting
    location = _location(f"{stream.name}/_in" if converted else stream.name, streamer, context, "publish")
    location.publish_key = context.keys.publish_key(stream)
    return location


def _can_serve(edge: Machine, name: str) -> bool:
    return any(edge.public) and name not in edge.failing and _has_applied(edge, name)


def _suits(machine: Machine, protocol: str, by_link: bool) -> bool:
    """The agents that report `view_url` are those that check links."""
    offered = {**machine.public._asdict(), "whep": machine.view.whep}
    return bool(offered.get(protocol, True)) and (bool(machine.view.view) or not by_link)


def _has_applied(machine: Machine, name: str) -> bool:
    return machine.applied is None or name in machine.applied


def _online(streamers: tuple[str, ...], context: RenderContext) -> list[tuple[str, Machine]]:
    machines = ((streamer, context.machines.get(streamer, UNKNOWN_MACHINE)) for streamer in streamers)
    return [(streamer, machine) for streamer, machine in machines if machine.online]


def _location(name: str, streamer: str, context: RenderContext, action: str) -> LocateStreamResponse:
    rtsp, _, rtmp, srt = context.machines[streamer].public
    return LocateStreamResponse(
        streamer=streamer,
        rtsp_url=rtsp and f"{rtsp}/{name}",
        rtmp_url=rtmp and f"{rtmp}/{name}",
        srt_url=srt and f"{srt}?streamid={action}:{name}",
    )
