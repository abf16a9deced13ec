"""Validates a stream, and turns it into the columns that hold it. No I/O.

The streams of a fleet mostly differ only in their own settings: name, title, sources, bitrate and keys. No rule ties
those to the rest, so the rest is checked once for all the streams that share it.
"""

import functools

from headend.inventory.storage.repository import Draft, label_column
from headend.model import bounds
from headend.model import stream as model
from headend.model.names import valid_key, valid_stream_name, valid_title
from headend.model.search_text import folded
from headend.model.urls import valid_new_source
from headend.v1.stream_pb2 import Stream
from headend.wire.kept import unstated
from headend.wire.streams import checked_stream, stream_to_proto

RECORDS = None  # the `recording_stop_time` of a stream that records
WHEN_FULL = "dvr.when_full"

_STOPS_NOW = 0.0
_MOST_SHARED_BYTES = 512  # of settings that are worth caching
_ANY_NAME = Stream(name="any").SerializeToString()


def take_draft(given: Stream) -> Draft:
    """Return what `whole_draft` does, and leave `given` unusable. A copy would cost a fifth more."""
    name, title, sources = given.name, given.title, given.sources[:]
    bitrate, play_token, publish_key = given.bitrate_kbps, given.play_token, given.publish_key
    if len(sources) > bounds.MAX_SOURCES:
        return whole_draft(given)
    try:
        valid_stream_name(name)
        sources = [*map(valid_new_source, sources)]
        if title:
            valid_title(title)
        if play_token or publish_key:
            valid_key(play_token)
            valid_key(publish_key)
    except ValueError:
        return whole_draft(given)  # it lists every fault

    given.name = given.title = ""
    given.ClearField("sources")
    if play_token or publish_key:
        given.play_token = given.publish_key = ""
    if bitrate > 0:
        given.ClearField("bitrate_kbps")
    rest = given.SerializeToString()
    _, shared, _, columns, kept = (_cached_draft if len(rest) <= _MOST_SHARED_BYTES else _shared_draft)(rest)

    given.ParseFromString(shared)
    given.name = name
    given.sources.extend(sources)
    if title:
        given.title = title
    if play_token or publish_key:
        given.play_token, given.publish_key = play_token, publish_key
    if bitrate > 0:
        given.bitrate_kbps = bitrate
    return Draft(name, given.SerializeToString(), search_column(name, title), columns, kept)


def whole_draft(given: Stream) -> Draft:
    """Check every setting. Raises InvalidError."""
    kept = _kept(given.HasField("source_options"), given.HasField("channel"), given.HasField("private"))
    kept += unstated(given)
    if given.HasField("dvr") and not given.dvr.when_full:
        kept += (WHEN_FULL,)
    return draft_of(checked_stream(given), kept)


def draft_of(stream: model.Stream, kept: tuple[str, ...] = ()) -> Draft:
    """Return the draft of a stream that is already valid."""
    settings, search = stream_to_proto(stream).SerializeToString(), search_column(stream.name, stream.title)
    columns = {
        "namespace": stream.namespace,
        "labels": label_column(stream.labels),
        "recording_stop_time": RECORDS if stream.dvr else _STOPS_NOW,
    }
    return Draft(stream.name, settings, search, columns, kept)


def search_column(name: str, title: str) -> str:
    return folded(f"{name}\n{title}")


def _shared_draft(rest: bytes) -> Draft:
    return whole_draft(Stream.FromString(_ANY_NAME + rest))


_cached_draft = functools.lru_cache(maxsize=512)(_shared_draft)


@functools.cache
def _kept(has_source_options: bool, has_channel: bool, has_private: bool) -> tuple[str, ...]:
    """Returns the fields that an apply leaves as they are.

    An older command reads streams and applies them whole, without the fields that it does not know. Clearing those
    would take a channel that needs its user agent off the air, or open a private stream to everyone.
    """
    given = {"source_options": has_source_options, "channel": has_channel, "private": has_private}
    return tuple(field for field, is_given in given.items() if not is_given)
