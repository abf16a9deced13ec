"""Drains and rebalances: the core on a virtual clock, and the calls over gRPC."""

import random

import grpc
import pytest

from headend.model.layout import Action, Move, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.moves.budget import MIN_FLIGHT_SECONDS, MOVES_IN_FLIGHT, RebalanceJob
from headend.placement.planner.queries.balance import Balance, obstacle
from headend.placement.planner.steps.draining import drain_of
from headend.placement.planner.steps.move_limit import MoveLimit
from headend.v1.layout_pb2 import ROLE_EDGE, ROLE_INGEST
from headend.v1.placement_pb2 import GetDrainRequest, RebalanceRequest
from tests.placement.moves.test_handovers import TIMEOUT, wait
from tests.placement.planner.plain import Follower
from tests.placement.planner.test_properties import HISTORIES
from tests.placement.records import deleted, stream, streamer
from tests.placement.scheduler.test_scheduler import Bench, cams
from tests.placement.test_service import refusal

SEEDS = 100


def live(*numbers):
    return {f"cam{number}": 4000 for number in numbers}


def one_full_and_one_idle(count, **status):
    bench = Bench(streamer("a", **status), *cams(count))
    bench.write(streamer("b"))
    return bench


def on(bench, name):
    return {held.split()[0]: 4000 for held in bench.held() if held.endswith(f" {name} ingest")}


def stalled(*others):
    """Every slot is held by a stream that b cannot reach."""
    bench = one_full_and_one_idle(25, live=live(*range(25)))
    bench.write(streamer("a", draining=True, live=live(*range(25))))
    wait(bench, 60)
    bench.write(streamer("a", draining=True, live=on(bench, "a")), *others)
    return bench


def drain(bench, name="a"):
    state = bench.scheduler.planner.state
    return drain_of(state, state.streamers[name], 100)


def proposed(bench):
    return [proposal.move for proposal in Balance(bench.scheduler.planner.state).proposals()]


def begin(bench, moves):
    bench.scheduler.moves.rebalance(job := RebalanceJob(moves), bench.now)
    bench.step()
    return job


def counted(planner):
    return {held for held in planner.assignments() if held.role in COUNTED_ROLES}


def settled(seed, start, change):
    """A cluster with a past, so that it is uneven and has archives in odd places."""
    rng, follower = random.Random(seed), Follower()
    cluster = start(rng)
    for _ in range(4):
        cluster["assignments"] = follower.plan(cluster)["assignments"]
        change(rng, cluster)
    follower.plan(cluster)
    return cluster, follower


def test_a_drain_begins_a_move_only_as_an_earlier_one_has_handed_over():
    everything = live(*range(25))
    bench = one_full_and_one_idle(25, live=everything)
    bench.write(streamer("a", draining=True, live=everything))
    wait(bench, TIMEOUT / 2)
    assert bench.ingests_on("b") == bench.scheduler.moves.leaving("a") == MOVES_IN_FLIGHT
    bench.restart()
    assert bench.ingests_on("b") == bench.scheduler.moves.leaving("a") == MOVES_IN_FLIGHT

    arrived = sorted(held.split()[0] for held in bench.held() if " b " in held)[:3]
    bench.write(streamer("b", live=dict.fromkeys(arrived, 4000)))
    wait(bench, MIN_FLIGHT_SECONDS)
    assert (bench.ingests_on("b"), bench.scheduler.moves.leaving("a")) == (MOVES_IN_FLIGHT + 3, MOVES_IN_FLIGHT)


def test_a_drain_takes_no_more_streams_off_the_air_than_it_has_in_flight_also_across_a_restart():
    bench = stalled()
    assert bench.restart().records == []
    wait(bench, 60)
    assert (
        bench.ingests_on("b")
        == bench.scheduler.moves.leaving("a")
        == len(bench.scheduler.moves.overdue())
        == MOVES_IN_FLIGHT
    )


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(lambda name: streamer("b", live={name: 4000}), id="live"),
        pytest.param(lambda name: stream(name, disabled=True), id="disabled"),
        pytest.param(lambda name: stream(name, labels=["required_x"]), id="moved elsewhere"),
        pytest.param(deleted, id="deleted"),
    ],
)
def test_each_interrupted_stream_that_is_repaired_frees_its_slot(edit):
    bench = stalled()
    bench.write(edit(min(on(bench, "b"))))
    wait(bench, 60)
    assert bench.ingests_on("a") == 25 - MOVES_IN_FLIGHT - 1


@pytest.mark.parametrize("back", [False, True])
def test_a_cordon_sends_on_only_the_streams_that_never_came_live_and_they_keep_their_slots(back):
    bench = stalled(stream("own"))
    dark = on(bench, "b").keys() - {"own"}
    room = streamer("a", live=on(bench, "a")) if back else streamer("c")
    bench.write(streamer("b", cordoned=True), room)
    wait(bench, 60)
    assert on(bench, "b").keys() == {"own"}
    assert {move[::3] for move in bench.scheduler.moves.overdue()} == {(name, "a" if back else "c") for name in dark}
    assert bench.ingests_on("a") == (25 if back else 15)


def test_a_rebalance_whose_streams_stay_off_the_air_ends_with_the_reason():
    bench = one_full_and_one_idle(30, live=live(*range(30)))
    job = begin(bench, proposed(bench))
    wait(bench, 60)
    assert bench.ingests_on("b") == MOVES_IN_FLIGHT
    assert "not live, such as cam0 on b" in job.obstacle


def test_moves_that_need_no_handover_are_rate_limited_too_and_the_scheduler_then_idles():
    bench = one_full_and_one_idle(25)
    bench.write(streamer("a", draining=True))
    moved = []
    for _ in range(3):
        moved.append(bench.ingests_on("b"))
        wait(bench, MIN_FLIGHT_SECONDS)
    assert (moved, bench.scheduler.wake_time) == ([10, 20, 25], None)


def test_two_drains_share_one_budget():
    bench = Bench(streamer("a"), streamer("b"), *cams(16))
    bench.write(streamer("a", draining=True), streamer("b", draining=True), streamer("c"))
    assert bench.ingests_on("c") == MOVES_IN_FLIGHT


def test_failover_does_not_wait_for_the_budget_and_a_stopped_drain_moves_no_more():
    for then, moved in ((streamer("a", "OFFLINE", draining=True), 40), (streamer("a", cordoned=True), 10)):
        bench = one_full_and_one_idle(40)
        bench.write(streamer("a", draining=True))
        bench.write(then)
        assert bench.ingests_on("b") == moved
        wait(bench, 60)
        assert bench.ingests_on("b") == moved


def test_what_has_nowhere_to_go_stays_with_its_reason_until_there_is_a_place():
    bench = Bench(streamer("a"), stream("low"), stream("high", priority=1))
    bench.write(streamer("a", draining=True), streamer("b", limits={"streams": 1}))
    wait(bench, 60)
    assert bench.held() == {"low a ingest", "high b ingest"}
    (stuck,) = drain(bench).examples
    assert (stuck.stream, stuck.reasons["stream_limit"]) == ("low", 1)
    bench.write(streamer("b"))
    assert (bench.held(), drain(bench)) == ({"low b ingest", "high b ingest"}, (0, 0, [], None))


@HISTORIES
def test_a_rate_limited_drain_stops_nothing_moves_all_that_can_move_and_ends_where_its_preview_does(start, change):
    moved = 0
    for seed in range(SEEDS):
        (cluster, paced), (_, at_once) = settled(seed, start, change), settled(seed, start, change)
        machine = max(cluster["streamers"], key=lambda row: len(paced.planner.roles_on(row["name"])), default={})
        machine["draining"] = True
        spare = {"name": "spare", "labels": machine.get("labels", []), "limits": {"streams": 4}}
        cluster["streamers"].append(spare | {"status": {"archive_disks": 1}})
        before = counted(paced.planner)
        at_once.plan(cluster)
        while True:
            paced.planner.limit_moves(MoveLimit(1, set()))
            changes = paced.plan(cluster)["changes"]
            drained = {row["stream"] for row in changes if row["cause"] == "drain"}
            moved += len(drained)
            assert len(drained) <= 1, seed
            if not paced.planner.drain_is_paused():
                break
        after, state = counted(paced.planner), paced.planner.state
        assert after == counted(at_once.planner), seed
        for role in (Role.INGEST, Role.DVR_RECORD):
            assert {a.stream for a in before if a.role is role} <= {a.stream for a in after if a.role is role}, seed
        if machine.get("name") and (source := state.streamers[machine["name"]]).online:
            left = drain_of(state, source, 0)
            assert left.remaining == left.stuck, seed
    assert moved > 10


@HISTORIES
def test_a_rebalance_does_just_what_its_preview_says_and_a_second_one_finds_nothing(start, change):
    moved = 0
    for seed in range(SEEDS):
        _, follower = settled(seed, start, change)
        planner, state = follower.planner, follower.planner.state
        before = counted(planner)
        proposals = list(Balance(state).proposals())
        assert counted(planner) == before
        for move, _, frees_room in proposals:
            assert obstacle(move, state.streams, state.streamers) == "", (seed, move)
            changes = [change[:3] for change in planner.rebalance(move) if change.role in COUNTED_ROLES]
            moved += 1
            if frees_room:
                break
            assert changes == [(Action.REMOVE, move.stream, move.source), (Action.ADD, move.stream, move.target)], seed
        else:
            assert list(Balance(state).proposals()) == [], seed
    assert moved > 10


def test_a_rebalance_evens_the_load_within_the_budget_and_hands_over():
    bench = one_full_and_one_idle(30, live=live(*range(30)))
    job = begin(bench, proposed(bench))
    assert (bench.ingests_on("b"), bench.scheduler.moves.leaving("a"), job.over) == (
        MOVES_IN_FLIGHT,
        MOVES_IN_FLIGHT,
        False,
    )
    bench.write(streamer("b", live=on(bench, "b")))
    wait(bench, 60)
    assert (bench.ingests_on("b"), job.over, proposed(bench)) == (15, True, [])


def test_a_rebalance_returns_a_stream_to_the_machine_that_it_prefers_but_never_cuts_off_an_encoder():
    wishes = {"labels": ["preferred_gpu"]}
    bench = Bench(streamer("a"), stream("pulled", **wishes), stream("pushed", sources=["publish://"], **wishes))
    bench.write(streamer("b", labels=["gpu"]))
    assert proposed(bench) == [Move("pulled", Role.INGEST, "a", "b")]


@pytest.mark.parametrize("cancelled", [True, False])
def test_a_rebalance_stops_when_it_is_cancelled_or_its_next_move_is_no_longer_possible(cancelled):
    bench = one_full_and_one_idle(30)
    job = begin(bench, proposed(bench))
    job.cancelled = cancelled
    bench.write(streamer("b", cordoned=not cancelled))
    wait(bench, 60)
    assert (bench.ingests_on("b"), bench.scheduler.wake_time) == (MOVES_IN_FLIGHT, None)
    assert job.obstacle == ("" if cancelled else "b turns it down: cordoned")


async def test_a_preview_ends_with_the_move_that_frees_room_for_a_waiting_stream(site):
    await site.write(streamer("a", labels=["dish"], limits={"streams": 6}), *cams(6))
    stub = (await site.start()).stub
    revision = await site.write(streamer("b"), stream("sat", labels=["required_dish"]))
    made = await stub.Rebalance(RebalanceRequest(min_revision=revision))
    assert ([move.detail.partition("; ")[2] for move in made.moves], made.capped) == (["frees room for sat"], True)
    assert (await stub.GetDrain(GetDrainRequest(streamer="a"))).remaining == 6


async def test_the_calls_cap_a_rebalance_take_a_retry_and_refuse_a_stale_or_bad_move(site):
    first = await site.write(streamer("a"), *cams(30))
    stub = (await site.start()).stub
    await stub.GetDrain(GetDrainRequest(streamer="a", min_revision=first))
    revision = await site.write(streamer("b"))
    preview = await stub.Rebalance(RebalanceRequest(validate_only=True, min_revision=revision))
    assert (len(preview.moves), preview.capped) == (10, True)
    assert (await stub.Rebalance(RebalanceRequest(max_moves=2))).moves == preview.moves[:2]
    await stub.Rebalance(RebalanceRequest(moves=preview.moves[:3]))
    assert (await stub.GetDrain(GetDrainRequest(streamer="b"))).remaining == 3

    revision = await site.write(streamer("b", limits={"streams": 4}))
    stale = await refusal(stub.Rebalance(RebalanceRequest(moves=preview.moves[3:], min_revision=revision)))
    assert stale.code() is grpc.StatusCode.ABORTED
    assert stale.details().endswith("b turns it down: stream_limit; moves made before it: 1")
    for bad in (
        {"max_moves": 1_001},
        {"moves": [{"role": ROLE_EDGE}]},
        {"moves": [{"role": ROLE_INGEST}] * 2, "max_moves": 1},
        {"moves": [{"role": ROLE_INGEST}], "validate_only": True},
    ):
        assert (await refusal(stub.Rebalance(RebalanceRequest(**bad)))).code() is grpc.StatusCode.INVALID_ARGUMENT
