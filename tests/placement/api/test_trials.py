"""A preview of a few streams gives the answer of a whole copy, leaves the planner alone, and does not grow with it."""

import asyncio
import gc
import pickle
import random
import sys
import threading
from weakref import ref

import pytest

from headend.placement.api.explain import labels
from headend.placement.api.explain.labels import unknown_labels
from headend.placement.api.preview import previews
from headend.placement.api.servicer import PlacementServicer
from headend.placement.api.view import View
from headend.placement.planner import trial
from headend.rpc.refusal import RefusalError
from headend.v1 import placement_pb2 as api
from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from tests.placement.records import NOW, deleted, stream, streamer
from tests.placement.scheduler.test_following import Member, World, decided
from tests.placement.scheduler.test_scheduler import Bench, _compact

COUNTS = api.SummarizeLayoutRequest(counts_only=True)


class SmallDisks(World):
    """Few streams ask for pre-emption, which no trial does, and some disks are too small."""

    def _stream(self):
        record = super()._stream()
        message = StreamRecord.FromString(record.value)
        if self.rng.random() < 0.9:
            message.stream.preemption = 0
        if self.rng.random() < 0.1 and not message.HasField("delete_time"):
            # No plain label: one that a streamer once required orders demands in the real planner, not in a new one.
            message.stream.labels.append(self.rng.choice(["required_xx", "preferred_y"]))
        return record._replace(value=message.SerializeToString())

    def _streamer(self):
        if (record := super()._streamer()).value is None:
            return record
        message = StreamerRecord.FromString(record.value)
        message.streamer.status.hardware.archive_gb = self.rng.choice([0, 100, 500])
        message.streamer.limits.streams *= self.rng.choice([1, 3])
        if self.rng.random() < 0.05:
            message.streamer.labels.append("required_y")
        return record._replace(value=message.SerializeToString())


def servicer_of(view):
    async def view_at(_):
        return view

    return PlacementServicer(view_at, lambda: NOW)


async def answer(view, request):
    async def parts():
        yield request

    try:
        return [part async for part in servicer_of(view).PreviewChange(parts(), None)]
    except RefusalError as error:
        return str(error)


def proposal(world, rng):
    with_own_dice = SmallDisks(rng.random())
    with_own_dice.outputs = world.outputs
    records = {record.key: StreamRecord.FromString(record.value) for record in (with_own_dice._stream() for _ in "ab")}
    chosen = list(records.values())[: rng.choice([1, 1, 2])]
    return api.PreviewChangeRequest(
        streams=[each.stream for each in chosen if not each.HasField("delete_time")],
        delete_streams=[each.stream.name for each in chosen if each.HasField("delete_time")],
    )


def whole_file(world, rng):
    """All that is stored, perhaps with other titles and sources, and perhaps with a few edits that matter."""
    request, retitle = proposal(world, rng) if rng.random() < 0.5 else api.PreviewChangeRequest(), rng.random() < 0.5
    edited = {*request.delete_streams, *(each.name for each in request.streams)}
    for key, record in world.inputs.items():
        if key.startswith("streamer/"):
            request.streamers.append(StreamerRecord.FromString(record.value).streamer)
        elif key.startswith("stream/"):
            stored = StreamRecord.FromString(record.value)
            if retitle:
                stored.stream.title, stored.stream.sources[:] = "new", ["rtsp://other/main"] * (rng.random() < 0.98)
            if not stored.HasField("delete_time") and stored.stream.name not in edited:
                request.streams.append(stored.stream)
    return request


def too_large(_):
    raise trial.TooLargeError


def frozen(planner):
    """All that a planner holds but its ranking, which is a cache."""
    ranking, planner.state.ranking = planner.state.ranking, None
    try:
        return pickle.dumps(planner)
    finally:
        planner.state.ranking = ranking


@pytest.fixture
def copies(monkeypatch):
    """Has an entry for each whole planner that a preview has built."""
    made, start = [], previews.CopySandbox.start
    monkeypatch.setattr(previews.CopySandbox, "start", lambda sandbox: made.append(1) or start(sandbox))
    return made


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.long)], ids=str)
async def test_a_trial_answers_as_a_whole_copy_does_and_changes_no_real_decision(seeds, copies, monkeypatch):
    tried, filled = 0, set()
    for seed in seeds:
        world, rng = SmallDisks(seed), random.Random(seed)
        leader, unasked = Member(world), Member(world)
        view = View(leader.scheduler, lambda: None)
        for _ in range(20):
            world.edit()
            outcome = leader.step()
            assert decided(outcome) == decided(unasked.step()), seed
            if outcome is None:
                continue
            _compact(world.outputs, outcome.records)
            view.show(outcome)
            request = rng.choice([proposal, proposal, whole_file])(world, rng)
            before, whole = frozen(view.planner), len(copies)
            told = await answer(view, request)
            assert frozen(view.planner) == before, seed
            if len(copies) == whole and not isinstance(told, str):
                tried += 1
                filled.update(field.name for field, _ in told[0].ListFields())
            with monkeypatch.context() as patch:
                patch.setattr(previews, "TrialSandbox", too_large)
                assert told == await answer(view, request), seed
            state = view.planner.state
            assert list(view.streams_from("")) == sorted(state.streams)
            assert list(view.names_from("cam1")) == sorted(name for name in view.layouts if name >= "cam1")
            summary = await servicer_of(view).SummarizeLayout(api.SummarizeLayoutRequest(), None)
            settings = ([each.settings for each in group.values()] for group in (state.streams, state.streamers))
            assert list(summary.warnings) == unknown_labels(*settings)
            assert state.fleet.draining == {name for name, each in state.streamers.items() if each.settings.draining}
            del summary.warnings[:], summary.streamers[:]
            assert summary == await servicer_of(view).SummarizeLayout(COUNTS, None)
    assert tried > 10 * len(seeds)
    assert filled >= {"changes", "warnings", "advice", "unmet_demands"}


def shown(bench):
    view = View(bench.scheduler, lambda: None)
    view.show(bench.write(stream("last")))
    return view


def cluster(streamers):
    machines = [streamer(f"m{n}", zone=f"z{n % 3}", labels=["x"], knows_standby=True) for n in range(streamers)]
    cams = [stream(f"cam{n}", labels=["required_x"], standby=True) for n in range(10 * streamers)]
    return Bench(*machines, streamer("edge", kind="KIND_EDGE", labels=["x"]), *cams)


async def calls_made(work):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        await work
    finally:
        sys.setprofile(None)
    return count


ONE_MORE = api.PreviewChangeRequest(streams=[{"name": "new", "sources": ["rtsp://a/b"], "standby": True}])
READS = {
    "preview": lambda view: answer(view, ONE_MORE),
    "preview of a delete": lambda view: answer(view, api.PreviewChangeRequest(delete_streams=["cam7"])),
    "counts": lambda view: servicer_of(view).SummarizeLayout(COUNTS, None),
    "assignments": lambda view: servicer_of(view).ListAssignments(api.ListAssignmentsRequest(page_size=20), None),
    "health": lambda view: servicer_of(view).ListStreamHealth(api.ListStreamHealthRequest(page_size=20), None),
}


async def test_a_page_or_a_preview_after_a_write_does_no_more_work_in_a_larger_cluster():
    counts = {name: [] for name in READS}
    for bench in (cluster(10), cluster(200)):
        view = shown(bench)
        for number, (name, read) in enumerate(READS.items()):
            await read(view)
            view.show(bench.write(stream(f"more{number}"), deleted(f"cam{number}")))
            counts[name].append(await calls_made(read(view)))
    assert {name: pair for name, pair in counts.items() if pair[1] > 1.5 * pair[0]} == {}


async def test_a_trial_that_grows_too_large_leaves_the_answer_to_a_whole_copy(copies, monkeypatch):
    view = shown(cluster(4))
    told = await answer(view, ONE_MORE)
    assert (len(told[0].changes), copies) == (3, [])
    monkeypatch.setattr(trial, "MAX_COPIES", 3)
    assert await answer(view, ONE_MORE) == told
    assert copies


async def test_a_file_that_changes_only_titles_needs_no_copy_unless_settings_change_while_it_is_compared(
    copies, monkeypatch
):
    bench = Bench(streamer("a"), *(stream(f"cam{number}") for number in range(20)))
    view, on_thread = shown(bench), previews._on_thread
    retitled = [{"name": f"cam{number}", "title": "Gate", "sources": ["rtsp://b/c"]} for number in range(20)]
    [told] = await answer(view, api.PreviewChangeRequest(streams=retitled))
    assert (list(told.changes), copies) == ([], [])

    for edit in (stream("cam0", disabled=True), streamer("a", cordoned=True)):

        async def after_an_edit(work, edit=edit):
            monkeypatch.setattr(previews, "_on_thread", on_thread)
            view.show(bench.write(edit))
            return await on_thread(work)

        monkeypatch.setattr(previews, "_on_thread", after_an_edit)
        revision = view.revision
        [told] = await answer(view, api.PreviewChangeRequest(streams=retitled))
        assert told.revision == revision < view.revision


async def test_a_preview_for_its_warnings_alone_has_the_same_warnings():
    view, request = shown(cluster(2)), api.PreviewChangeRequest(prune=True)
    [whole], [brief] = await answer(view, request), await answer(view, type(request)(prune=True, warnings_only=True))
    assert (len(whole.warnings), brief.warnings) == (21, whole.warnings)
    assert whole.changes
    assert not brief.changes


async def test_what_an_unknown_label_may_have_meant_is_looked_for_while_planning_goes_on(monkeypatch):
    view, seen = shown(Bench(streamer("a", labels=["north"]), stream("cam", labels=["required_nroth"]))), []

    def suggestion(*_):
        seen.append((view.planning.locked(), threading.current_thread() is threading.main_thread()))
        return "."

    monkeypatch.setattr(labels, "suggestion", suggestion)
    await servicer_of(view).SummarizeLayout(api.SummarizeLayoutRequest(), None)
    await answer(view, ONE_MORE)
    assert seen == [(False, False)] * 2


async def test_a_refused_preview_frees_its_copy_without_the_garbage_collector(monkeypatch):
    view, made, merged = shown(cluster(2)), [], previews._merged
    monkeypatch.setattr(previews, "_merged", lambda copy, request: made.append(ref(copy)) or merged(copy, request))
    gc.disable()
    try:
        assert "no streamer named" in await answer(view, api.PreviewChangeRequest(lose_streamers=["nobody"]))
        async with asyncio.timeout(5):
            while made[0]():  # noqa: ASYNC110 - until the thread has let go too
                await asyncio.sleep(0.001)
    finally:
        gc.enable()
