"""What each stream's ingest last found: its bitrate, and the CPU that remuxing and sound conversion cost.

Both are stored beside the layouts, because no report holds them while the stream is being moved, and falling back to
the expected figures then could cause the next move.
"""

from dataclasses import fields
from operator import attrgetter

from google.protobuf.wrappers_pb2 import Int32Value

from headend.eventlog.log import Record
from headend.events.commits import Commit
from headend.events.topics import BITRATE_PREFIX, PROCESSING_PREFIX
from headend.model import bounds
from headend.model.stream import Stream
from headend.v1.streamer_pb2 import Processing

# In thousandths of a percent of a machine, on the scale on which a plain stream costs 100 and a transcode 10,000.
REMUX_COST = 300
AUDIO_CONVERSION_COST = 500

# Nearly every stream has a measured bitrate, and `dataclasses.replace` takes four times as long as these.
_FIELDS = [field.name for field in fields(Stream)]
_VALUES_OF, _BITRATE, _CPU = attrgetter(*_FIELDS), _FIELDS.index("bitrate_kbps"), _FIELDS.index("cpu_percent")


def processing_cost(processing: Processing) -> int:
    tracks = min(max(processing.converted_audio_tracks, 0), bounds.MAX_AUDIO_TRACKS)
    return REMUX_COST * processing.remuxed + AUDIO_CONVERSION_COST * tracks


class Figures:
    """Holds one figure for each stream, where 0 means none, and the changes that have yet to be appended."""

    def __init__(self, prefix: str, stored: Commit | None) -> None:
        records = stored.decoded(prefix, Int32Value) if stored else ()
        self.prefix = prefix
        self.values = {name: each.value for name, each in records if each is not None and each.value > 0}
        self.unsaved: dict[str, int] = {}

    def note(self, name: str, value: int | None) -> None:
        """Keep the figure, unless it is None."""
        if value is None or value == self.values.get(name, 0):
            return
        self.unsaved[name] = value
        if value:
            self.values[name] = value
        else:
            del self.values[name]

    def record(self, name: str, value: int) -> Record:
        return Record(self.prefix + name, Int32Value(value=value).SerializeToString() if value else None)


class Measurements:
    """Holds the bitrate and the cost of processing of each stream, and turns them into records."""

    def __init__(self, stored: Commit | None) -> None:
        self._kbps, self._processing = self._all = Figures(BITRATE_PREFIX, stored), Figures(PROCESSING_PREFIX, stored)

    def __bool__(self) -> bool:
        return bool(self._kbps.values or self._processing.values)

    def copy(self) -> "Measurements":
        other = Measurements(None)
        other._kbps.values, other._processing.values = dict(self._kbps.values), dict(self._processing.values)
        return other

    def names(self) -> list[str]:
        return list(self._kbps.values | self._processing.values)

    def differ(self, name: str, kbps: int | None, processing: int | None) -> bool:
        """Tell whether `note` would change anything."""
        if kbps is None and processing is None:
            return False
        kept = self._kbps.values.get(name, 0), self._processing.values.get(name, 0)
        return kbps not in (None, kept[0]) or processing not in (None, kept[1])

    def note(self, name: str, kbps: int | None, processing: int | None) -> None:
        """Keep the figures. One that is None keeps its earlier value."""
        self._kbps.note(name, kbps)
        self._processing.note(name, processing)

    def copy_figures(self, name: str, new_name: str) -> None:
        self.note(new_name, self._kbps.values.get(name, 0), self._processing.values.get(name, 0))

    def forget(self, name: str) -> None:
        self.note(name, 0, 0)

    def applied_to(self, stream: Stream) -> Stream:
        """Return the stream with its measured bitrate, and with the cost of processing added to its default CPU.

        A declared `cpu_percent` is the whole cost, so nothing is added to it.
        """
        kbps = self._kbps.values.get(stream.name)
        cost = self._processing.values.get(stream.name) if stream.cpu_percent is None else None
        if not (kbps or cost):
            return stream
        values = list(_VALUES_OF(stream))
        if kbps:
            values[_BITRATE] = kbps
        if cost:
            values[_CPU] = stream.expected_cpu_percent + cost / 1000
        return Stream(*values)

    def rewrite(self, key: str) -> None:
        """Have `take_records` include this key, if it is one of these, because the topic has lost its record."""
        for figures in self._all:
            if key.startswith(figures.prefix):
                name = key.removeprefix(figures.prefix)
                figures.unsaved[name] = figures.values.get(name, 0)

    def records(self) -> list[Record]:
        return [figures.record(*item) for figures in self._all for item in figures.values.items()]

    def follow(self, changes: Commit) -> list[str]:
        """Take in the topic's changed records, and drop what has not been appended. Return the streams' names."""
        names = []
        for figures in self._all:
            found = Figures(figures.prefix, changes).values
            for name in (key.removeprefix(figures.prefix) for key in changes.values if key.startswith(figures.prefix)):
                figures.note(name, found.get(name, 0))
                names.append(name)
            figures.unsaved = {}
        return names

    def take_records(self) -> list[Record]:
        """Return the records of the figures that changed since the last call."""
        records: list[Record] = []
        for figures in self._all:
            unsaved, figures.unsaved = figures.unsaved, {}
            records += (figures.record(*item) for item in unsaved.items())
        return records
