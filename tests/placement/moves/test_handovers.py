"""Planned moves, on a virtual clock."""

import random

import pytest

from headend.placement.moves.handover_rules import KEYFRAME_SECONDS
from headend.v1.layout_pb2 import Role
from tests.placement.records import deleted, stream, streamer
from tests.placement.scheduler.test_scheduler import Bench

TIMEOUT = 10
FULL = {"limits": {"streams": 0}}
DVR = {"kind": "KIND_DVR"}


def running(name, role="ingest", state="LIVE", ingest="", connection="ONLINE", **settings):
    entry = {"name": "cam", "role": f"ROLE_{role.upper()}", "state": f"STREAM_STATE_{state}", "ingest": ingest}
    return streamer(name, connection, entries=[entry], **settings)


def moves(bench):
    handovers = bench.layout("cam").handovers if "stream/cam" in bench.outputs else ()
    return [
        f"{Role.Name(move.role)[5:].lower()} {move.from_streamer}>{move.to_streamer}{' turning' * move.turning}"
        for move in handovers
    ]


def wait(bench, seconds):
    """Steps only when the scheduler asks to be woken."""
    end = bench.now + seconds
    while bench.scheduler.wake_time is not None and bench.scheduler.wake_time <= end:
        bench.now = bench.scheduler.wake_time
        assert bench.step() is not None
    bench.now = end


def moving(*others, turning=False, **settings):
    """The ingest is on its way from a to b. The recorder d pulls from a."""
    recorder = running("d", "dvr_record", ingest="a", **DVR)
    bench = Bench(running("a"), streamer("b"), streamer("c"), recorder, *others, stream("cam", dvr={}, **settings))
    bench.write(running("a", **FULL))
    assert moves(bench) == ["ingest a>b"]
    if turning:
        bench.write(running("b"))
        assert moves(bench) == ["ingest a>b turning"]
    return bench


def test_the_old_ingest_stops_after_the_new_is_live_and_the_recorder_has_had_a_keyframe_from_it():
    bench = moving()
    assert bench.held() == {"cam b ingest", "cam d dvr_record"}
    bench.write(running("b", state="STARTING"), running("c"))
    assert moves(bench) == ["ingest a>b"]
    wait(bench, TIMEOUT - 1)
    bench.write(running("b"))
    wait(bench, KEYFRAME_SECONDS + 1)
    bench.write(running("d", "dvr_record", ingest="b", **DVR))
    wait(bench, KEYFRAME_SECONDS - 0.1)
    assert moves(bench) == ["ingest a>b turning"]
    wait(bench, 0.2)
    assert (moves(bench), bench.scheduler.wake_time) == ([], None)


@pytest.mark.parametrize("turning", [False, True])
def test_each_step_is_given_up_after_the_time_out_also_across_a_restart(turning):
    bench = moving(turning=turning)
    wait(bench, TIMEOUT - 1)
    assert bench.restart().records == []
    assert bench.step() is None
    assert moves(bench)
    wait(bench, 1)
    assert moves(bench) == []


def test_a_stream_that_does_not_record_waits_only_for_the_edges_that_play_it():
    edges = running("e", "edge", ingest="a", kind="KIND_EDGE"), streamer("f", kind="KIND_EDGE")
    bench = Bench(running("a"), streamer("b"), *edges, stream("cam"))
    bench.write(running("a", **FULL))
    bench.write(running("b"))
    assert moves(bench) == ["ingest a>b turning"]
    bench.write(running("e", "edge", ingest="b", kind="KIND_EDGE"))
    assert moves(bench) == []


def test_a_recorder_that_is_not_online_is_not_waited_for():
    bench = moving(turning=True)
    bench.write(running("d", "dvr_record", ingest="a", connection="SIGNAL_LOST", **DVR))
    wait(bench, KEYFRAME_SECONDS)
    assert moves(bench) == []


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        pytest.param([running("a", **FULL)], ["ingest a>b"], id="stream limit"),
        pytest.param([running("a", labels=["required_x"])], ["ingest a>b"], id="labels"),
        pytest.param([streamer("b", namespace="x"), stream("cam", namespace="x")], ["ingest a>b"], id="namespace"),
        pytest.param([running("a", load={"cpu_percent": 95})], ["ingest a>b"], id="relief"),
        pytest.param([streamer("a", **FULL)], [], id="no report"),
        pytest.param([running("a", state="FAILING", **FULL)], [], id="not live"),
        pytest.param([running("a", "edge", **FULL)], [], id="live in another role"),
        pytest.param([running("a", connection="OFFLINE")], [], id="failover"),
        pytest.param([running("a", approved=False)], [], id="unapproved"),
        pytest.param([running("a")._replace(value=None)], [], id="removed"),
        pytest.param([stream("cam", disabled=True)], [], id="disabled"),
        pytest.param([running("a", **FULL), streamer("b", **FULL)], [], id="nowhere to go"),
        pytest.param([running("a", **FULL), stream("cam", sources=["publish://"])], [], id="pushed"),
    ],
)
def test_only_a_planned_move_of_a_live_role_is_handed_over(edit, expected):
    bench = Bench(running("a"), streamer("b"), stream("cam", cpu_percent=20))
    assert bench.held() == {"cam a ingest"}
    bench.write(*edit)
    assert "cam a ingest" not in bench.held()
    assert moves(bench) == expected


@pytest.mark.parametrize("turning", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        pytest.param([running("a", state="FAILING", **FULL)], id="the old one loses the camera"),
        pytest.param([running("a", connection="SIGNAL_LOST", **FULL)], id="the old one falls silent"),
        pytest.param([running("a", approved=False)], id="the old one loses approval"),
        pytest.param([running("a")._replace(value=None)], id="the old one is removed"),
        pytest.param([streamer("b", "OFFLINE"), streamer("c", **FULL)], id="no successor is left"),
        pytest.param([deleted("cam")], id="deleted"),
        pytest.param([deleted("cam"), running("a", archives=["cam"], **FULL)], id="deleted with an archive"),
        pytest.param([stream("cam", disabled=True)], id="disabled"),
        pytest.param([stream("cam", dvr={}, sources=["publish://"])], id="now pushed"),
    ],
)
def test_a_handover_that_is_of_no_more_use_ends_at_once(edit, turning):
    bench = moving(turning=turning)
    bench.write(*edit)
    assert (moves(bench), bench.scheduler.wake_time) == ([], None)


@pytest.mark.parametrize("turning", [False, True])
def test_the_old_ingest_carries_the_stream_through_a_failure_of_the_new(turning):
    bench = moving(turning=turning)
    bench.write(running("b", connection="SIGNAL_LOST"))
    wait(bench, 3 * TIMEOUT)
    assert moves(bench) == ["ingest a>b"]
    bench.write(running("b", connection="OFFLINE"))
    wait(bench, TIMEOUT - 1)
    assert moves(bench) == ["ingest a>c"]


@pytest.mark.parametrize(
    ("turning", "expected"), [(False, ["ingest a>c"]), (True, ["ingest a>c turning", "ingest b>c"])]
)
def test_a_second_move_keeps_every_ingest_from_which_somebody_may_be_pulling(turning, expected):
    bench = moving(turning=turning)
    bench.write(running("b", **FULL))
    assert moves(bench) == expected


@pytest.mark.parametrize(("turning", "expected"), [(False, []), (True, ["ingest b>a turning"])])
def test_moving_back_hands_over_only_if_the_pullers_have_turned(turning, expected):
    bench = moving(turning=turning)
    bench.write(running("a"), running("b", **FULL), streamer("c", **FULL))
    assert "cam a ingest" in bench.held()
    assert moves(bench) == expected


@pytest.mark.parametrize("restarts", [True, False])
def test_nobody_turns_to_a_returned_streamer_on_what_it_ran_before_it_was_cut_off(restarts):
    bench = Bench(running("a"), streamer("b"), stream("cam"))
    bench.write(running("a", connection="OFFLINE"), running("b"))
    wait(bench, TIMEOUT)
    assert bench.held() == {"cam b ingest"}
    bench.write(running("a"), running("b", **FULL))
    bench.now += 3
    bench.step()
    bench.write(running("a"), running("e", "edge", ingest="b", kind="KIND_EDGE"))
    assert moves(bench) == ["ingest b>a"]
    if restarts:
        bench.write(running("a", state="STARTING"))
        bench.write(running("a"))
    else:
        wait(bench, TIMEOUT)
    assert moves(bench) == ["ingest b>a turning"]


def test_a_promoted_backup_takes_over_only_once_it_is_live_as_the_ingest():
    bench = Bench(running("a"), running("b", "dvr_backup", ingest="a"), stream("cam", dvr={"backups": 1}))
    bench.write(running("a", **FULL))
    assert (bench.held(), moves(bench)) == ({"cam b ingest"}, ["ingest a>b"])
    bench.write(running("a"))  # which now becomes the backup, and is not waited for as one
    assert (bench.held(), moves(bench)) == ({"cam a dvr_backup", "cam b ingest"}, ["ingest a>b"])
    bench.write(running("b"))
    wait(bench, KEYFRAME_SECONDS)
    assert moves(bench) == []


def moving_recorder():
    bench = Bench(running("a"), running("d", "dvr_record", **DVR), streamer("e", **DVR), stream("cam", dvr={}))
    bench.write(running("d", "dvr_record", **DVR, **FULL))
    assert moves(bench) == ["dvr_record d>e"]
    return bench


def test_a_moved_recorder_goes_on_until_its_successor_has_had_a_keyframe():
    bench = moving_recorder()
    wait(bench, TIMEOUT - 1)
    bench.write(running("e", "dvr_record", **DVR))
    wait(bench, KEYFRAME_SECONDS - 0.1)
    assert moves(bench) == ["dvr_record d>e turning"]
    wait(bench, 0.2)
    assert moves(bench) == []


@pytest.mark.parametrize(
    "edit",
    [[stream("cam")], [stream("cam", dvr={"backups": 1}), running("d", "dvr_record", **DVR)]],
    ids=["off", "backup"],
)
def test_a_recorders_handover_ends_with_the_recording_or_when_it_records_in_another_role(edit):
    bench = moving_recorder()
    bench.write(*edit)
    assert moves(bench) == []


@pytest.mark.parametrize("seed", range(10))
def test_whatever_happens_handovers_are_well_formed_survive_a_restart_and_end(seed):
    rng, seen = random.Random(seed), 0
    bench = Bench(*map(streamer, "abcde"), stream("cam", dvr={"backups": 2}))
    for _ in range(150):
        name, layout = rng.choice("abcde"), bench.layout("cam")
        roles = {held.streamer: held.role for held in layout.assignments}
        runs = roles | {move.from_streamer: move.role for move in layout.handovers}
        role = Role.Name(runs[name])[5:] if name in runs else "edge"
        connection = rng.choices(["ONLINE", "SIGNAL_LOST", "OFFLINE"], [10, 1, 1])[0]
        limit = FULL if rng.random() < 0.3 else {}
        planned = bench.write(running(name, role, ingest=rng.choice("abcde"), connection=connection, **limit))
        wait(bench, rng.random() if planned else 3)  # a machine that returns opens a wait for more
        layout = bench.layout("cam")
        roles, handovers = {held.streamer: held.role for held in layout.assignments}, layout.handovers
        assert all(roles[move.to_streamer] == move.role != roles.get(move.from_streamer) for move in handovers)
        assert len({move.from_streamer for move in handovers}) == len(handovers)
        assert sum(move.role == Role.ROLE_INGEST and not move.turning for move in handovers) <= 1
        seen += bool(handovers)
        if rng.random() < 0.1:
            assert bench.restart().records == []
    assert seen
    bench.write(*(running(name) for name in "abcde"))
    wait(bench, 2 * TIMEOUT)
    assert moves(bench) == []
