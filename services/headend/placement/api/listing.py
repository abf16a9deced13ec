"""One page of assignments or of unmet demands."""

from collections.abc import Iterator, Sequence
from itertools import islice

from headend.model.layout import Role, UnmetDemand
from headend.model.search_text import folded
from headend.placement.api.view import Read, View
from headend.placement.moves.stages import stage_of
from headend.rpc.channel import CHUNK_BYTES
from headend.serving.filters import TEXT, Term, parse_filter
from headend.serving.paging import key_after, page_size, page_token
from headend.v1.layout_pb2 import Assignment, Handover, StreamLayout
from headend.v1.placement_pb2 import (
    ListAssignmentsRequest,
    ListAssignmentsResponse,
    ListUnmetDemandsRequest,
    ListUnmetDemandsResponse,
)
from headend.wire.layout import ROLE_FROM_PROTO, ROLE_TO_PROTO, unmet_to_proto

DEFAULT_PAGE_SIZE = 1_000
MAX_PAGE_SIZE = 10_000

_FIELDS = {TEXT: None, "stream": None, "streamer": None, "role": [role.value for role in Role]}
_FRAMING_BYTES = 4
_STREAMS_PER_BATCH = 100


class Query:
    """A validated request for a page.

    An entry's key is its stream, a space, which sorts before any name, and its place within the stream.
    """

    def __init__(self, request: ListAssignmentsRequest | ListUnmetDemandsRequest) -> None:
        self._token_scope = f"{request.DESCRIPTOR.name}:{request.filter}"
        self._terms = [
            _anywhere(term) if term.field == TEXT else term for term in parse_filter(request.filter, _FIELDS)
        ]
        self.size = page_size(request.page_size, DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        self.after = key_after(request.page_token, self._token_scope)
        self.first_stream = self.after.partition(" ")[0]
        wanted = {term.field: term.value for term in self._terms if not term.is_pattern}
        self.stream, self.streamer, self.role = wanted.get("stream"), wanted.get("streamer"), wanted.get("role")

    def admits(self, key: str, stream: str, streamer: str, role: Role) -> bool:
        """Whether the entry comes after the page token and matches the filter."""
        entry = {TEXT: stream.lower(), "stream": stream, "streamer": streamer, "role": role}
        return key > self.after and all(term.matches(entry[term.field]) for term in self._terms)

    def admits_stream(self, stream: str) -> bool:
        """Whether the terms that are about the stream's name hold."""
        entry = {TEXT: stream.lower(), "stream": stream}
        return all(term.matches(entry[term.field]) for term in self._terms if term.field in entry)

    def token(self, last_key: str) -> str:
        return page_token(last_key, self._token_scope)


def _anywhere(word: Term) -> Term:
    """Return the pattern that finds a bare word anywhere in a name that is in lower case."""
    return Term(TEXT, word.value, ("", *map(folded, word.pieces or [word.value]), ""))


def count_waiting(view: View, query: Query) -> Read[int]:
    """Count the matching streams that have an unmet demand."""
    names, count = view.waiting_from("", Role(query.role) if query.role else None), 0
    while batch := list(islice(names, _STREAMS_PER_BATCH)):
        count += sum(map(query.admits_stream, batch))
        yield
    return count


def list_assignments(view: View, query: Query) -> Read[ListAssignmentsResponse]:
    """Return one page. It does not need the planner."""
    page, size, last_key = ListAssignmentsResponse(revision=view.revision), 0, ""
    for found in _assignments(view, query):
        if found is None:
            yield
            continue
        key, assignment, handovers = found
        if len(page.assignments) == query.size or size >= CHUNK_BYTES:
            page.next_page_token = query.token(last_key)
            break
        role, machine = ROLE_FROM_PROTO[assignment.role], view.machines.get(assignment.streamer)
        assignment.stage, assignment.error = stage_of(assignment.stream, role, machine)
        page.assignments.append(assignment)
        for handover in handovers:
            if handover.to_streamer == assignment.streamer:
                page.handovers.append(handover)
                size += handover.ByteSize() + _FRAMING_BYTES
        size, last_key = size + assignment.ByteSize() + _FRAMING_BYTES, key
    return page


def list_unmet_demands(view: View, query: Query) -> Read[ListUnmetDemandsResponse]:
    """Return one page."""
    page, size, last_key = ListUnmetDemandsResponse(revision=view.revision), 0, ""
    role = Role(query.role) if query.role else None
    names = view.waiting_from(query.first_stream, role) if query.stream is None else iter([query.stream])
    while batch := list(islice(names, _STREAMS_PER_BATCH)):
        for key, demand in _unmet(view, batch):
            if query.admits(key, demand.stream, demand.streamer, demand.role):
                if len(page.unmet_demands) == query.size or size >= CHUNK_BYTES:
                    page.next_page_token = query.token(last_key)
                    return page
                message = unmet_to_proto(demand)
                page.unmet_demands.append(message)
                size, last_key = size + message.ByteSize() + _FRAMING_BYTES, key
        yield
    return page


def _assignments(view: View, query: Query) -> Iterator[tuple[str, Assignment, Sequence[Handover]] | None]:
    """Yield each matching assignment with its key and the handovers of its stream, and None between two streams."""
    # A layout whose bytes lack those of the wanted field cannot match, and need not be parsed.
    wanted_bytes = b""
    if query.streamer is not None:
        wanted_bytes = Assignment(streamer=query.streamer).SerializeToString()
    elif query.role is not None:
        wanted_bytes = Assignment(role=ROLE_TO_PROTO[Role(query.role)]).SerializeToString()
    for name in view.names_from(query.first_stream) if query.stream is None else [query.stream]:
        value = view.layouts.get(name, b"")
        if value.find(wanted_bytes) >= 0:
            layout = StreamLayout.FromString(value)
            handovers = layout.handovers[:]
            for held in layout.assignments:
                key = f"{name} {held.streamer}"
                if query.admits(key, name, held.streamer, ROLE_FROM_PROTO[held.role]):
                    yield key, held, handovers
        yield None


def _unmet(view: View, names: Sequence[str]) -> list[tuple[str, UnmetDemand]]:
    keyed = {f"{d.stream} {ROLE_TO_PROTO[d.role]} {d.streamer}": d for d in view.planner.unmet(names)}
    return sorted(keyed.items())
