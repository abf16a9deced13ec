"""The checks, on small made-up histories: what each accepts, and the least change that it refuses."""

import itertools

import pytest

from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from headend.v1.layout_pb2 import ROLE_INGEST, StreamLayout
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE, CONNECTION_ONLINE
from tests.chaos.checks import judge
from tests.chaos.cluster import Timing
from tests.chaos.faults import GROUPS, ON_LINKS, ON_PROCESSES, PROMOTIONS, schedule
from tests.chaos.history import MOVES, PLANNER, RECORDINGS, WRITES, Commit, Deletion, History, Span, Write

FIRST, SECOND = (7, 0), (7, 1)


def streamer(connection, when):
    status = {"connection": connection, "connection_change_time": {"seconds": when}}
    return {"streamer/a": StreamerRecord(streamer={"status": status}).SerializeToString()}


def layout(*holders):
    """The stream has been on each of these in turn."""
    assignments, changes = [{"streamer": holders[-1], "role": ROLE_INGEST}], [{"streamer": name} for name in holders]
    return {"stream/cam": StreamLayout(assignments=assignments, changes=changes).SerializeToString()}


def failover():
    """The streamer `a` fails at 100 s and is called offline at 120 s. A second planner's term moves `cam` to `b`."""
    created = {"stream/cam": StreamRecord(stream={"title": "new"}).SerializeToString()}
    history = History(
        writes=[Write("cam", "new", 1, 0)],
        operations=["op"],
        responses=[("op", "response.acknowledge"), ("op", "response.blob.container.create.success")],
        retentions={"cam": 30},
        deletions=[Deletion("a", "cam", 10, 41)],
        configs={("renderer", "a", 1, frozenset({("cam", ROLE_INGEST)})), ("renderer", "a", 2, frozenset())},
        changes=[
            Commit(1, FIRST, created | streamer(CONNECTION_ONLINE, 0)),
            Commit(2, FIRST, streamer(CONNECTION_OFFLINE, 120)),
        ],
        plans=[Commit(1, FIRST, layout("a")), Commit(2, SECOND, layout("a", "b"))],
    )
    history.failures["a"] = [Span(100, 130)]
    return history


def broken(history):
    judge(history, Timing())
    return {check for check, _ in history.violations}


def test_a_failover_from_a_failed_streamer_is_accepted():
    history = failover()

    assert (broken(history), history.doubts, history.counts["roles failed over"]) == (set(), [], 1)


def test_a_config_may_lack_a_stream_that_was_deleted_after_its_revision():
    history = failover()
    history.configs.add(("renderer", "b", 2, frozenset()))
    history.writes.append(Write("cam", None, 3, 500))

    assert MOVES not in broken(history)


SPOILS = {
    "a write is not published": (WRITES, lambda h: h.writes.append(Write("cam", "edit", 2, 5))),
    "a write is after the topic's end": (WRITES, lambda h: h.writes.append(Write("cam", None, 3, 500))),
    "a revision is given twice": (WRITES, lambda h: h.writes.append(h.writes[0])),
    "a revision is published twice": (WRITES, lambda h: h.changes.append(Commit(2, FIRST, {}))),
    "an operation ends twice": (WRITES, lambda h: h.responses.append(h.responses[-1])),
    "a replaced planner appends": (PLANNER, lambda h: h.plans.append(Commit(2, FIRST, {}))),
    "a plan goes back": (PLANNER, lambda h: h.plans.append(Commit(1, SECOND, {}))),
    "a plan misses the last": (PLANNER, lambda h: h.plans.append(Commit(2, SECOND, layout("a", "c")))),
    "the failure was short": (MOVES, lambda h: h.failures.update(a=[Span(110, 120)])),
    "the failure was earlier": (MOVES, lambda h: h.failures.update(a=[Span(50, 100)])),
    "an online streamer loses a role": (MOVES, lambda h: h.plans.append(Commit(2, SECOND, layout("a", "b", "c")))),
    "a config lacks a role": (MOVES, lambda h: h.configs.add(("renderer", "b", 2, frozenset()))),
    "a segment goes early": (RECORDINGS, lambda h: h.deletions.append(Deletion("a", "cam", 20, 49))),
}


@pytest.mark.parametrize(("check", "spoil"), SPOILS.values(), ids=SPOILS)
def test_a_spoilt_history_is_refused(check, spoil):
    spoil(history := failover())

    assert check in broken(history)


@pytest.mark.parametrize(("stall", "refused", "doubts"), [((102, 112), set(), 1), ((102, 104), {MOVES}, 0)])
def test_only_a_long_stall_of_the_machine_puts_a_needless_failover_in_doubt(stall, refused, doubts):
    history = failover()
    history.failures.clear()
    history.stalls = [Span(50, 90), Span(*stall)]

    assert (broken(history), len(history.doubts)) == (refused, doubts)


def test_a_seed_gives_one_schedule_that_has_every_fault():
    first, again, other = (list(itertools.islice(schedule(seed), 60)) for seed in (1, 1, 2))
    group_of = {target: group for group, targets in GROUPS.items() for target in targets}
    kinds = {(fault.action, group_of[fault.target]) for faults in first for fault in faults}

    assert first == again != other
    assert kinds >= {*itertools.product(ON_PROCESSES + ON_LINKS, GROUPS), *itertools.product(PROMOTIONS, ["database"])}
    assert all(len({group_of[fault.target] for fault in faults}) == len(faults) for faults in first)
