"""A proposed change, validated and merged into the settings just as inventory would for an apply."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import grpc

from headend.model import bounds
from headend.model.labels import parse_labels
from headend.model.names import valid_label, valid_stream_name, valid_streamer_name, valid_zone
from headend.model.stream import Stream
from headend.model.streamer import Connection, Kind, Status, Streamer, with_kept_switches
from headend.placement.api.explain.labels import suggestion
from headend.placement.scheduler.inputs import Machine
from headend.rpc.refusal import RefusalError, checked, invalid, not_found
from headend.serving.parts import add_listed, check_edge_counts
from headend.v1.placement_pb2 import PreviewChangeRequest
from headend.wire.kept import unstated
from headend.wire.streamers import checked_streamer
from headend.wire.streams import checked_stream

_NEVER_REPORTED = Status(Connection.OFFLINE, running={})

_Entity = TypeVar("_Entity", Stream, Streamer)


class PreviewRequest:
    """Collects the parts of one preview call, and gives the settings that would result."""

    def __init__(self) -> None:
        self.min_revision = 0
        self.warnings_only = False
        self._streams: dict[str, Stream] = {}
        self._streamers: dict[str, Streamer] = {}
        self._unstated: dict[tuple[type, str], tuple[str, ...]] = {}  # the settings that keep their stored values
        self._prune = self._as_updates = False
        self._keep_cordoned: set[str] = set()
        self._keep_draining: set[str] = set()
        self._deleted_streams: list[str] = []
        self._deleted_streamers: list[str] = []
        self._lost_streamers: list[str] = []
        self._lost_labels: list[str] = []
        self._lost_zones: list[str] = []

    def add(self, part: PreviewChangeRequest) -> None:
        """Validate and add one part. The index in an error counts through all the parts."""
        if part.min_revision < 0:
            raise invalid("min_revision", "must not be negative")
        add_listed(
            self._streamers,
            part.streamers,
            checked_streamer,
            call="preview",
            field="streamers",
            most=bounds.MAX_STREAMERS,
        )
        # An update may keep a source that would not be taken as a new one, and the stored ones are not at hand here.
        check = (lambda each: checked_stream(each, each.sources)) if part.as_updates else checked_stream
        add_listed(self._streams, part.streams, check, call="preview", field="streams", most=bounds.MAX_STREAMS)
        for kind, messages in ((Stream, part.streams), (Streamer, part.streamers)):
            self._unstated.update(((kind, each.name), kept) for each in messages if (kept := unstated(each)))
        _add_names(self._deleted_streams, "delete_streams", part.delete_streams, valid_stream_name)
        _add_names(self._deleted_streamers, "delete_streamers", part.delete_streamers, valid_streamer_name)
        _add_names(self._lost_streamers, "lose_streamers", part.lose_streamers, valid_streamer_name)
        _add_names(self._lost_labels, "lose_labels", part.lose_labels, valid_label)
        _add_names(self._lost_zones, "lose_zones", part.lose_zones, valid_zone)
        self._keep_cordoned.update(part.keep_cordoned)
        self._keep_draining.update(part.keep_draining)
        self.warnings_only |= part.warnings_only
        self._prune |= part.prune
        self._as_updates |= part.as_updates
        self.min_revision = max(self.min_revision, part.min_revision)

    def few_streams(self, most: int) -> list[str] | None:
        """Return the names of the streams that it lists or deletes, if it does nothing else and has at most so many."""
        lost = self._lost_streamers or self._lost_labels or self._lost_zones
        if self._prune or self._streamers or self._deleted_streamers or lost:
            return None
        few = len(self._streams) + len(self._deleted_streams) <= most
        return [*self._streams, *self._deleted_streams] if few else None

    def streams(self, present: Mapping[str, Stream]) -> dict[str, Stream]:
        listed = {name: self._with_kept(stream, present.get(name)) for name, stream in self._streams.items()}
        return _merged(present, listed, self._deleted_streams, "stream", self._prune)

    def machines(self, present: Mapping[str, Machine], pending_streamers: Container[str]) -> dict[str, Machine]:
        """Return the machines after the change. An apply does not approve one whose token waits for approval."""
        listed = {
            name: replace(streamer, approved=False) if name in pending_streamers and not self._as_updates else streamer
            for name, streamer in self._streamers.items()
        }
        before = {name: machine.streamer for name, machine in present.items()}
        for name in listed.keys() & before.keys():
            cordoned, draining = name in self._keep_cordoned, name in self._keep_draining
            given = self._with_kept(listed[name], before[name])
            listed[name] = with_kept_switches(given, before[name], cordoned=cordoned, draining=draining)
        streamers = _merged(before, listed, self._deleted_streamers, "streamer", self._prune)
        check_edge_counts(Counter(each.namespace for each in streamers.values() if each.kind is Kind.EDGE).items())
        return {
            name: replace(present[name], streamer=streamer) if name in present else Machine(streamer, _NEVER_REPORTED)
            for name, streamer in streamers.items()
        }

    def _with_kept(self, given: _Entity, stored: _Entity | None) -> _Entity:
        fields = self._unstated.get((type(given), given.name), ()) if stored else ()
        kept = {field: value for field in fields if (value := getattr(stored, field)) != getattr(given, field)}
        return replace(given, **kept) if kept else given

    def own_drains(self, present: Mapping[str, Machine], machines: Mapping[str, Machine]) -> set[str]:
        """Return the streamers whose drains the change begins. One that lists nothing but a drain asks about that."""
        draining = {name for name in self._streamers if machines[name].streamer.draining}
        if len(self._streamers) == 1 and not (self._streams or self._as_updates or self._keep_draining):
            return draining
        return {name for name in draining if name not in present or not present[name].streamer.draining}

    def lost(self, machines: Mapping[str, Machine]) -> list[str]:
        """Return the streamers to be taken as lost.

        A mistyped name, label or zone is refused, since losing nothing would look like safety.
        """
        lost = set(self._lost_streamers)
        if unknown := sorted(lost - machines.keys()):
            raise _absent(f"there is no streamer named {unknown[0]!r}", unknown[0], machines)
        if wanted := parse_labels(self._lost_labels).words:
            words = {name: parse_labels(machine.streamer.labels).words for name, machine in machines.items()}
            known = frozenset().union(*words.values())
            if unknown := sorted(wanted - known):
                raise _absent(f"no streamer has the label {unknown[0]!r}", unknown[0], known)
            lost.update(name for name, own in words.items() if not wanted.isdisjoint(own))
        if zones := set(self._lost_zones):
            known = frozenset(machine.streamer.zone for machine in machines.values()) - {""}
            if unknown := sorted(zones - known):
                raise _absent(f"no streamer is in the zone {unknown[0]!r}", unknown[0], known)
            lost.update(name for name, machine in machines.items() if machine.streamer.zone in zones)
        return sorted(lost)


def _absent(message: str, word: str, words: Iterable[str]) -> RefusalError:
    return RefusalError(grpc.StatusCode.NOT_FOUND, message + suggestion(word, set(words)).removesuffix("."))


def _add_names(names: list[str], field: str, given: Iterable[str], check: Callable[[str], str]) -> None:
    for name in given:
        names.append(checked(f"{field}[{len(names)}]", name, check))


def _merged(
    present: Mapping[str, _Entity], listed: Mapping[str, _Entity], deleted: Sequence[str], noun: str, prune: bool
) -> dict[str, _Entity]:
    after = dict(listed) if prune else {**present, **listed}
    for index, name in enumerate(deleted):
        if name in listed:
            raise invalid(f"delete_{noun}s[{index}]", f"{name!r} is also listed in {noun}s")
        if name not in present:
            raise not_found(noun, name)
        after.pop(name, None)
    return after
