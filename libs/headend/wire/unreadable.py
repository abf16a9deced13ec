"""An archive that cannot be read, to protobuf and from there into a sentence."""

from collections.abc import Iterable, Sequence

from headend.model.unreadable import Obstacle, in_words
from headend.v1.layout_pb2 import UnreadableArchive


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
