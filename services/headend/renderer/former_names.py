"""The recordings that a stream made before it was renamed, which stay in a folder of the name that it had then.

Placement sees such a folder as an orphan, and gives its machine the cleanup role. Its entry here has the retention of
the stream that owns it, and serves it. That takes only fields that every agent knows.
"""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from headend.renderer.entries import RenderContext, render
from headend.renderer.inputs import UNKNOWN_MACHINE, Holder, Layout
from headend.renderer.keys import Purpose
from headend.v1.events_pb2 import StreamRecord
from headend.v1.layout_pb2 import ROLE_DVR_CLEANUP
from headend.v1.renderer_pb2 import FormerArchive, WatchConfigResponse


class FormerNames:
    """Knows the stream to which each former name belongs, and each stream's former names."""

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}
        self._names: dict[str, set[str]] = {}
        self._losers: list[str] = []

    def note(self, name: str, owner: str) -> None:
        """Takes in a record's `renamed_to`, which is empty for any name but a former one."""
        if before := self._owners.pop(name, ""):
            self._losers.append(before)
            self._names[before].discard(name)
            if not self._names[before]:
                del self._names[before]
        if owner:
            self._owners[name] = owner
            self._names.setdefault(owner, set()).add(name)

    def take_losers(self) -> list[str]:
        """Returns the streams that may have lost a former name since the last call."""
        losers, self._losers = self._losers, []
        return losers

    def owner_of(self, name: str) -> str:
        return self._owners.get(name, "")

    def owners(self) -> Container[str]:
        """Returns a live view of the streams that have a former name."""
        return self._names.keys()

    def owners_of(self, names: Collection[str]) -> set[str]:
        return {self._owners[name] for name in self._owners.keys() & names}

    def of(self, owner: str) -> list[str]:
        return sorted(self._names[owner]) if owner in self._names else []

    def of_any(self, owners: Collection[str]) -> list[str]:
        return sorted(name for owner in self._names.keys() & owners for name in self._names[owner])


def render_former(
    name: str, owner: StreamRecord, holders: Sequence[Holder], context: RenderContext
) -> dict[str, bytes]:
    """Returns each streamer's entry for a former name. `owner` is the record of the stream under its present name."""
    cleanups = Layout(tuple(holder for holder in holders if holder.role == ROLE_DVR_CLEANUP))
    entries = render(name, owner, cleanups, context)
    for streamer, entry in entries.items():
        frame = WatchConfigResponse.FromString(entry)
        config = frame.streams[0]
        context.keys.serve_archive(config)
        entries[streamer] = frame.SerializeToString()
    return entries


def with_former(
    entries: Mapping[str, bytes], names: Iterable[str], layouts: Mapping[str, Layout], context: RenderContext
) -> dict[str, bytes]:
    """Returns a stream's entries, in which those that serve viewers its archive know that of its former `names` too."""
    archives = [archive for archive in locate_former(names, layouts, context) if archive.peers]
    for archive in archives:
        archive.ClearField("absent_streamers")  # no config is rendered again when a machine goes offline
    changed = {}
    for streamer, entry in entries.items():
        frame = WatchConfigResponse.FromString(entry)
        config = frame.streams[0]
        config.ClearField("former_archives")
        if config.archive_key and config.link_keys:
            config.former_archives.extend(archives)
        changed[streamer] = frame.SerializeToString()
    return changed


def locate_former(names: Iterable[str], layouts: Mapping[str, Layout], context: RenderContext) -> list[FormerArchive]:
    """Returns where the recordings under each former name are. A name that has none is left out."""
    found = []
    for name in names:
        archive = FormerArchive(name=name, archive_key=context.keys.of(Purpose.ARCHIVE, name))
        serving = [each.streamer for each in layouts.get(name, Layout()).holders if each.role == ROLE_DVR_CLEANUP]
        for streamer in serving:
            url, rtsp_url, archive_url = context.machines.get(streamer, UNKNOWN_MACHINE).settings.address
            archive.peers.add(streamer=streamer, url=url, rtsp_url=rtsp_url, archive_url=archive_url)
        holding = (streamer for streamer, machine in context.machines.items() if machine.may_hold(name))
        archive.absent_streamers.extend(sorted(streamer for streamer in holding if streamer not in serving))
        if archive.peers or archive.absent_streamers:
            found.append(archive)
    return found
