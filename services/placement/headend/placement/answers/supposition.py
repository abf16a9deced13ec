"""A supposed change, checked as inventory checks an apply, and laid over the settings as inventory would."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import grpc

from headend.model import bounds
from headend.model.errors import InvalidError, Violation
from headend.model.names import valid_label, valid_stream_name, valid_streamer_name
from headend.model.stream import Stream
from headend.model.streamer import Connection, Kind, Status, Streamer
from headend.placement.answers.labels import suggestion
from headend.placement.inputs import Machine
from headend.placement.planner.fit import parse_labels
from headend.rpc.refusal import RefusalError, bad_request, invalid, not_found
from headend.rpc.throttle import exhausted
from headend.v1.placement_pb2 import PreviewChangeRequest
from headend.wire.streamers import checked_streamer
from headend.wire.streams import checked_stream

_NEVER_REPORTED = Status(Connection.OFFLINE, running={})

_Message = TypeVar("_Message")
_Entity = TypeVar("_Entity", Stream, Streamer)


class Supposition:
    def __init__(self) -> None:
        self.min_revision = 0
        self._streams: dict[str, Stream] = {}
        self._streamers: dict[str, Streamer] = {}
        self._prune = self._as_updates = False
        self._deleted_streams: list[str] = []
        self._deleted_streamers: list[str] = []
        self._lost_streamers: list[str] = []
        self._lost_labels: list[str] = []

    def add(self, part: PreviewChangeRequest) -> None:
        """A violation's index counts through all the parts."""
        if part.min_revision < 0:
            raise invalid("min_revision", "must not be negative")
        _list(self._streamers, "streamers", part.streamers, checked_streamer, bounds.MAX_STREAMERS)
        _list(self._streams, "streams", part.streams, checked_stream, bounds.MAX_STREAMS)
        _name(self._deleted_streams, "delete_streams", part.delete_streams, valid_stream_name)
        _name(self._deleted_streamers, "delete_streamers", part.delete_streamers, valid_streamer_name)
        _name(self._lost_streamers, "lose_streamers", part.lose_streamers, valid_streamer_name)
        _name(self._lost_labels, "lose_labels", part.lose_labels, valid_label)
        self._prune |= part.prune
        self._as_updates |= part.as_updates
        self.min_revision = max(self.min_revision, part.min_revision)

    def streams(self, present: Mapping[str, Stream]) -> dict[str, Stream]:
        return _laid_over(present, self._streams, self._deleted_streams, "stream", self._prune)

    def machines(self, present: Mapping[str, Machine], joiners: Container[str]) -> dict[str, Machine]:
        """A machine that has joined and waits for approval is not approved by being listed in an apply."""
        listed = {
            name: replace(streamer, approved=False) if name in joiners and not self._as_updates else streamer
            for name, streamer in self._streamers.items()
        }
        before = {name: machine.streamer for name, machine in present.items()}
        streamers = _laid_over(before, listed, self._deleted_streamers, "streamer", self._prune)
        _check_edges(streamers.values())
        return {
            name: replace(present[name], streamer=streamer) if name in present else Machine(streamer, _NEVER_REPORTED)
            for name, streamer in streamers.items()
        }

    def lost(self, machines: Mapping[str, Machine]) -> list[str]:
        """A mistyped name or label is refused, since losing nothing would look like safety."""
        lost = set(self._lost_streamers)
        if unknown := sorted(lost - machines.keys()):
            raise _absent(f"there is no streamer named {unknown[0]!r}", unknown[0], machines)
        if wanted := parse_labels(self._lost_labels).words:
            words = {name: parse_labels(machine.streamer.labels).words for name, machine in machines.items()}
            known = frozenset().union(*words.values())
            if unknown := sorted(wanted - known):
                raise _absent(f"no streamer has the label {unknown[0]!r}", unknown[0], known)
            lost.update(name for name, own in words.items() if not wanted.isdisjoint(own))
        return sorted(lost)


def _absent(message: str, word: str, words: Iterable[str]) -> RefusalError:
    return RefusalError(grpc.StatusCode.NOT_FOUND, message + suggestion(word, set(words)).removesuffix("."))


def _list(
    listed: dict[str, _Entity],
    field: str,
    messages: Iterable[_Message],
    check: Callable[[_Message], _Entity],
    most: int,
) -> None:
    violations: list[Violation] = []
    for index, message in enumerate(messages, len(listed)):
        if index >= most:
            raise exhausted(f"one preview may hold at most {most:,} {field}")
        try:
            entity = check(message)
            if listed.setdefault(entity.name, entity) is not entity:
                raise InvalidError([Violation("name", f"{entity.name!r} is listed twice")])
        except InvalidError as error:
            violations += error.within(f"{field}[{index}]").violations
            if len(violations) >= bounds.MAX_REPORTED_VIOLATIONS:
                break
    if violations:
        raise bad_request(violations)


def _name(names: list[str], field: str, given: Iterable[str], check: Callable[[str], str]) -> None:
    for name in given:
        try:
            names.append(check(name))
        except ValueError as error:
            raise invalid(f"{field}[{len(names)}]", str(error)) from None


def _laid_over(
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


def _check_edges(streamers: Collection[Streamer]) -> None:
    edges = Counter(streamer.namespace for streamer in streamers if streamer.kind is Kind.EDGE)
    for namespace, count in edges.items():
        if count > bounds.MAX_EDGES:
            raise exhausted(
                f"the namespace {namespace!r} would have {count:,} edges; the limit is {bounds.MAX_EDGES:,}"
            )
