"""Why an archive that a machine holds cannot be read, and what cures that.

The renderer and placement both use these words, so a timeline and an explanation agree.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headend.model.labels import labels_fit, parse_labels
from headend.model.stream import Stream
from headend.model.streamer import Connection, Kind, Status, Streamer, is_addressable


class Obstacle(NamedTuple):
    """Names one thing that keeps a machine from serving an archive."""

    code: str
    message: str
    cure: str


class LostDisk(NamedTuple):
    """Describes an archive disk that held footage and cannot be read. `detail` follows its path in a sentence."""

    path: str
    detail: str
    streams: frozenset[str]
    unnamed_after: str | None  # a long list is cut short, and any name that sorts after this may be missing from it

    def may_hold(self, name: str) -> bool:
        return name in self.streams or (self.unnamed_after is not None and name > self.unnamed_after)

    def obstacle(self, name: str) -> Obstacle:
        held = "held" if name in self.streams else "may hold"
        message = f"its disk {self.path}, which {held} some of it, {self.detail}"
        return Obstacle("disk", message, f"mount or repair {self.path}")


NOT_ASSIGNED = Obstacle(
    "not_assigned",
    "it has not been given the role of serving it",
    "try again in a moment, and look at `headend layout` if that lasts",
)


def machine_obstacles(streamer: Streamer, status: Status) -> Iterator[Obstacle]:
    """Yields what keeps the machine from serving any archive."""
    name = streamer.name
    if status.connection is not Connection.ONLINE:
        yield Obstacle("offline", "it is not online", f"start the agent on {name}, or restore its connection")
    if streamer.kind is Kind.EDGE:
        yield Obstacle("edge", "it is an edge", f"make {name} a streamer of the kind streamer or dvr")
    if not streamer.approved:
        yield Obstacle("not_approved", "it is not approved", f"run `headend approve {name}`")
    if not status.archive_disks:
        yield Obstacle("no_archive", "it reports no archive disk", f"mount the disk, and give it to {name}'s --archive")
    if not is_addressable(streamer, status):
        yield Obstacle("no_address", "it has no address", f"give {name} a private_url")


def stream_obstacles(name: str, stream: Stream | None, streamer: Streamer) -> Iterator[Obstacle]:
    """Yields what in the stream's settings keeps the machine from serving its archive. A hold overrides these."""
    in_time = "before the grace period ends"
    if stream is None:
        yield Obstacle("deleted", "the stream is deleted", f"declare {name} again with `dvr`, {in_time}")
        return
    if stream.disabled:
        yield Obstacle("disabled", "the stream is disabled", f"run `headend stream edit {name} --set disabled=false`")
    if stream.dvr is None:
        yield Obstacle("recording_off", "the stream's recording is switched off", f"give {name} `dvr` again, {in_time}")
    if stream.namespace != streamer.namespace:
        message = f"it is in the namespace {streamer.namespace!r}, and the stream in {stream.namespace!r}"
        yield Obstacle("namespace", message, f"put {streamer.name} and {name} in one namespace")
    ours, theirs = parse_labels(stream.labels), parse_labels(streamer.labels)
    if not labels_fit(ours, theirs):
        lacks = (streamer.name, ours.required - theirs.words), (name, theirs.required - ours.words)
        cure = " and ".join(f"give {who} the label {word!r}" for who, words in lacks for word in sorted(words))
        yield Obstacle("labels", "its labels do not fit the stream's", cure)


def in_words(obstacles: Sequence[Obstacle]) -> tuple[str, str]:
    """Returns all the messages as one, and all the cures as one, since every obstacle must go."""
    return ", and ".join(each.message for each in obstacles), "; then ".join(each.cure for each in obstacles)
