"""An archive that cannot be read, to protobuf and from there into a sentence."""

from collections.abc import Iterable, Sequence

from headend.model.unreadable import LostDisk, Obstacle, in_words
from headend.v1.layout_pb2 import UnreadableArchive
from headend.v1.streamer_pb2 import DISK_FAULT_REPLACED, Hardware, StreamerStatus


def lost_disks(hardware: Hardware) -> tuple[LostDisk, ...]:
    """Returns the disks whose footage may come back. That of a disk which was emptied or replaced does not."""
    return tuple(
        LostDisk(
            disk.path,
            disk.detail,
            frozenset(disk.streams),
            max(disk.streams, default="") if disk.stream_count > len(disk.streams) else None,
        )
        for disk in hardware.disk_problems
        if disk.stream_count and disk.fault != DISK_FAULT_REPLACED
    )


def archive_names(status: StreamerStatus) -> set[str]:
    """Returns the archives that a machine reports, with those that it names as lying on a lost disk."""
    return set(status.archives.names).union(*(disk.streams for disk in lost_disks(status.hardware)))


def unreadable_to_proto(streamer: str, obstacles: Sequence[Obstacle]) -> UnreadableArchive:
    message, cure = in_words(obstacles)
    return UnreadableArchive(streamer=streamer, codes=[each.code for each in obstacles], message=message, cure=cure)


def why_unreadable(archives: Iterable[UnreadableArchive]) -> dict[str, str]:
    """Returns the cause and the cure, by machine."""
    return {archive.streamer: f"{archive.message}. To read it, {archive.cure}" for archive in archives}


def unreadable_text(stream: str, archives: Iterable[UnreadableArchive]) -> str:
    """Returns a sentence or two for each machine, for an error's message."""
    reasons = why_unreadable(archives).items()
    return " ".join(f"{streamer} has footage of {stream} that cannot be read: {why}." for streamer, why in reasons)
