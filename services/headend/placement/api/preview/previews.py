"""The answers that need a second planner: previews, and the single points of failure."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from math import ceil
from typing import Any, TypeVar

from headend.model import bounds
from headend.placement.api.assessing import assessor_of
from headend.placement.api.explain.labels import Lacking, label_warnings, lacking_labels, unknown_labels
from headend.placement.api.preview.forecast import Forecast, forecast
from headend.placement.api.preview.proposal import Proposal
from headend.placement.api.preview.request import PreviewRequest
from headend.placement.api.preview.sandbox import CopySandbox, TrialSandbox
from headend.placement.api.standbys import standbys_of, standbys_to_proto, standing_in
from headend.placement.api.view import Read, View
from headend.placement.planner.queries.losses import off_air_after_loss
from headend.placement.planner.state.overlay import TooLargeError
from headend.placement.scheduler.layouts import change_to_proto
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import exhausted
from headend.serving.parts import next_part, weight
from headend.v1 import placement_pb2 as api
from headend.v1.explanation_pb2 import Warning as WarningMessage
from headend.v1.health_pb2 import StandbyHealth
from headend.wire.layout import unmet_to_proto

MAX_OPEN_PREVIEWS = 8
MAX_TRIED_STREAMS = 10
_EXAMPLES = 3
_IF_LATE = "no part came for {seconds} s: close the call's sending side to get the answer"

T = TypeVar("T")


class Previews:
    """Runs previews within limits. A copy is as large as the planner, so there is one at a time."""

    def __init__(self, view_at: Callable[[int], Awaitable[View]], clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._view_at = view_at
        self._sandbox_lock = asyncio.Lock()
        self._held: dict[object, int] = {}  # bytes, by open call

    async def preview(self, parts: AsyncIterator[api.PreviewChangeRequest]) -> list[api.PreviewChangeResponse]:
        with self._open() as call:
            request = PreviewRequest()
            while (part := await next_part(parts, _IF_LATE)) is not None:
                self._held[call] += weight(part)
                if sum(self._held.values()) > bounds.MAX_FILE_BYTES:
                    raise exhausted(f"the previews that are open at once may hold {bounds.MAX_FILE_BYTES >> 20} MiB")
                await asyncio.to_thread(request.add, part)
            answer = await self._answer(await self._view_at(request.min_revision), request)
            if lost := set(answer[0].lost_streamers):
                _append_in_chunks(answer, "standbys", await self._standing_in(request.min_revision, lost))
            return answer

    async def critical_streamers(self, min_revision: int) -> api.ListCriticalStreamersResponse:
        with self._open():
            async with self._copy_of(await self._view_at(min_revision)) as sandbox:
                return await _on_thread(lambda: _critical_streamers(sandbox))

    async def _answer(self, view: View, request: PreviewRequest) -> list[api.PreviewChangeResponse]:
        if (names := request.few_streams(MAX_TRIED_STREAMS)) is not None:
            with suppress(TooLargeError):
                revision, result, lacking = await view.read(_tried(view, request, names))
                return _parts(request, revision, result, await label_warnings(lacking))
        async with self._copy_of(view) as sandbox:
            proposal, labels = await _on_thread(lambda: _merged(sandbox, request))
            if names is None and (small := await _on_thread(lambda: sandbox.reduced(proposal, MAX_TRIED_STREAMS))):
                with suppress(TooLargeError):
                    async with view.read_lock():
                        if sandbox.has_settings_of(view):
                            return _parts(request, view.revision, forecast(TrialSandbox(view), small), labels)
            lost = [machine.streamer.name for machine in proposal.lost]
            return await _on_thread(
                lambda: _parts(request, sandbox.revision, forecast(sandbox, proposal), labels, lost)
            )

    async def _standing_in(self, min_revision: int, lost: set[str]) -> list[StandbyHealth]:
        """Return how ready the standbys of the lost ingests are. That rests on reports, which a sandbox lacks."""
        view = await self._view_at(min_revision)
        assessor = await view.read(assessor_of(view, self._clock()))
        standbys = await view.read(standbys_of(view.planner, assessor))
        return await view.read(standbys_to_proto(view.planner, standing_in(standbys, lost)))

    @contextmanager
    def _open(self) -> Iterator[object]:
        """Count a call as open, or refuse it if too many are. Yields its key in `_held`."""
        if len(self._held) >= MAX_OPEN_PREVIEWS:
            raise exhausted(f"too many previews at once: the limit is {MAX_OPEN_PREVIEWS}")
        self._held[call := object()] = 0
        try:
            yield call
        finally:
            del self._held[call]

    @asynccontextmanager
    async def _copy_of(self, view: View) -> AsyncIterator[CopySandbox]:
        async with self._sandbox_lock:
            async with view.read_lock():
                sandbox = CopySandbox(view)
            yield sandbox


async def _on_thread(work: Callable[[], T]) -> T:
    working = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(working)
    finally:
        await asyncio.wait([working])  # a caller that leaves cannot stop the thread, so it keeps the lock
        del working  # or its error would hold this frame in a cycle, and with it the copy and the whole request


def _tried(view: View, request: PreviewRequest, names: list[str]) -> Read[tuple[int, Forecast, list[Lacking]]]:
    """Preview edits of a few streams on the planner's own state, in one turn. Raises TooLargeError."""
    labels = yield from view.labels()
    state = view.planner.state
    present = {name: state.streams[name].settings for name in names if name in state.streams}
    edits = _edits(present, request.streams(present))
    result = forecast(TrialSandbox(view), Proposal(edits))
    with labels.supposing(edits):
        return view.revision, result, lacking_labels(labels, state.fleet)


def _merged(sandbox: CopySandbox, request: PreviewRequest) -> tuple[Proposal, list[WarningMessage]]:
    """Return the edits that a request makes, and the warnings of labels that would be unknown after them."""
    streams, machines = request.streams(sandbox.streams), request.machines(sandbox.machines, sandbox.pending_streamers)
    lost, own_drains = request.lost(machines), frozenset(request.own_drains(sandbox.machines, machines))
    edits = _edits(sandbox.streams, streams), _edits(sandbox.machines, machines)
    labels = unknown_labels(streams.values(), [machine.streamer for machine in machines.values()])
    return Proposal(*edits, [machines[name] for name in lost], own_drains), labels


def _edits(before: Mapping[str, T], after: Mapping[str, T]) -> dict[str, T | None]:
    edits: dict[str, T | None] = dict.fromkeys(before.keys() - after.keys())
    return edits | {name: value for name, value in after.items() if value is not before.get(name)}


def _parts(
    request: PreviewRequest, revision: int, result: Forecast, labels: list[WarningMessage], lost: Sequence[str] = ()
) -> list[api.PreviewChangeResponse]:
    parts = [api.PreviewChangeResponse(revision=revision, lost_streamers=lost)]
    if result.later_time is not None:
        parts[0].later_time.FromSeconds(ceil(result.later_time))
    _append_in_chunks(parts, "warnings", [*result.warnings, *labels])
    _append_in_chunks(parts, "advice", result.advice)
    if request.warnings_only:
        return parts
    for field in ("changes", "ongoing_changes", "later_changes"):
        _append_in_chunks(parts, field, (change_to_proto(change, None) for change in getattr(result, field)))
    _append_in_chunks(parts, "unmet_demands", map(unmet_to_proto, result.unmet))
    _append_in_chunks(parts, "staying_roles", map(unmet_to_proto, result.staying_roles))
    _append_in_chunks(parts, "staying_archives", result.staying_archives)
    return parts


def _append_in_chunks(parts: list[api.PreviewChangeResponse], field: str, entries: Iterable[Any]) -> None:
    size = parts[-1].ByteSize()
    for entry in entries:
        if size >= CHUNK_BYTES:
            parts.append(api.PreviewChangeResponse(revision=parts[0].revision))
            size = 0
        getattr(parts[-1], field).append(entry)
        size += (len(entry) if isinstance(entry, str) else entry.ByteSize()) + 4


def _critical_streamers(sandbox: CopySandbox) -> api.ListCriticalStreamersResponse:
    planner = sandbox.start()
    losses = [(name, off_air) for name in sorted(sandbox.machines) if (off_air := off_air_after_loss(planner, name))]
    losses.sort(key=lambda loss: -len(loss[1]))
    answer = api.ListCriticalStreamersResponse(revision=sandbox.revision)
    for name, off_air in losses:
        answer.streamers.add(streamer=name, streams_off_air=len(off_air), examples=off_air[:_EXAMPLES])
    return answer
