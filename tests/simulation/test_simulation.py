import os
import re
import subprocess
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from headend.model.stream import Dvr, Preemption
from tests.simulation import bugs, invariants
from tests.simulation.__main__ import main
from tests.simulation.components import Components
from tests.simulation.focus import EVERYTHING, Focus
from tests.simulation.footage import KEPT
from tests.simulation.world import CONTROL_PLANE_ONLY_EVERY, SETTLES, simulate

pytestmark = pytest.mark.slow

QUICK_BATCH = range(80)
FAULTS = {
    *(f"{service} {fault}" for service in ("inventory", "placement", "renderer") for fault in ("crash", "pause")),
    *("partition", "log outage", "database outage", "compaction"),
    *("machine restart", "machine lost for good", "machine cut off", "fleet cut off", "overload"),
    *("downgrade", "upgrade"),
    *("delay", "duplicate", "lost answer", "reset", "split batch", "append in doubt", "commit in doubt"),
}


@pytest.fixture(scope="module")
def runs():
    return [simulate(seed) for seed in QUICK_BATCH]


def test_every_seed_of_the_quick_batch_keeps_every_invariant(runs):
    for run in runs:
        if run.failure:
            pytest.fail(run.transcript(), pytrace=False)


def test_the_quick_batch_reaches_each_kind_of_fault_and_what_answers_it(runs):
    reached = set(sum((run.counts for run in runs), Counter()))

    assert {name.removeprefix("fault: ") for name in reached if name.startswith("fault: ")} == FAULTS
    assert reached >= {"takeovers", "fenced writes", "braked sweeps", "layouts with a handover", "segments deleted"}
    assert reached >= {f"cause: {cause}" for cause in ("streamer_offline", "cpu_limit", "stream_limit", "no_fit")}
    assert "cause: promotion" in reached


def test_standbys_that_write_in_their_ingests_place_keep_every_invariant():
    focus = Focus("machine_fails", {"standby": True, "labels": (), "dvr": Dvr(timedelta(days=1))})
    for seed in range(1, 100):
        run = simulate(seed, focus=focus)
        assert not run.failure, run.transcript()
        if run.counts["standbys that wrote"]:
            return
    pytest.fail("no standby wrote")


def test_crowded_runs_keep_every_invariant_while_streams_preempt():
    focus = Focus("machine_fails", {"labels": (), "preemption": Preemption.STOP}, replaces_streams=True, crowded=True)
    runs = [simulate(seed, focus=focus) for seed in range(18) if seed % CONTROL_PLANE_ONLY_EVERY]

    assert [run.transcript() for run in runs if run.failure] == []
    assert any(run.counts["cause: preempted"] for run in runs)


def test_a_seed_gives_the_same_transcript_whatever_the_hash_seed_and_whatever_ran_before(runs):
    script = "from tests.simulation.world import simulate\nfor n in range(20, 14, -1): print(simulate(n).transcript())"
    expected = "".join(runs[seed].transcript() + "\n" for seed in range(20, 14, -1))

    for hash_seed in ("1", "2"):
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        output = subprocess.check_output(
            [sys.executable, "-c", script], env=env, cwd=Path(__file__).parents[2], text=True
        )
        assert output == expected


# Each bug, and the invariants that it may be caught by.
BUGS = {
    "no fencing": (Components(topic=bugs.TopicWithoutFencing), (invariants.ORDER, invariants.RULES)),
    "a scheduler that forgets its layout on restart": (
        Components(scheduler=bugs.SchedulerThatForgetsItsLayouts),
        (invariants.RULES, invariants.STILL),
    ),
    "no grace after an outage or a pause": (Components(liveness=bugs.LivenessWithoutGrace), (invariants.STILL,)),
    "a client that ignores min_revision": (Components(channel=bugs.ChannelThatDropsMinRevision), (invariants.NEWER,)),
    "a renderer that answers before its replay": (
        Components(renderer_progress=bugs.ProgressThatNeverWaits),
        (invariants.NEWER, invariants.PLANNED),
    ),
    "a relay that publishes only the newest write": (
        Components(relay=bugs.RelayThatSkipsToTheNewestWrite),
        (invariants.WRITES,),
    ),
    "a renderer that misses a change of settings": (
        Components(renderer_fleet=bugs.FleetThatMissesSettings),
        (SETTLES, KEPT),
    ),
    "a shortened retention that does not wait": (
        Components(renderer_fleet=bugs.FleetThatShortensRetentionAtOnce),
        (KEPT,),
    ),
    "an agent that trusts its own clock": (Components(ageing_clock=bugs.ClockThatTrustsTheMachine), (KEPT,)),
    "an agent that ignores holds": (Components(may_go=bugs.may_go_though_on_hold), (KEPT,)),
    "a renderer that trusts a downgraded agent's last report": (
        Components(renderer_fleet=bugs.FleetThatTrustsTheLastReport),
        (invariants.KNOWN,),
    ),
    "no handover to a standby": (Components(scheduler=bugs.SchedulerWithoutHandovers), (invariants.HANDED,)),
    "zones ignored": (Components(scheduler=bugs.SchedulerBlindToZones), (f"{invariants.RULES}: R14",)),
    "disk sizes ignored": (Components(scheduler=bugs.SchedulerBlindToDiskSizes), (f"{invariants.RULES}: R16",)),
    "pre-emption by any stream": (
        Components(scheduler=bugs.SchedulerThatLetsEveryStreamPreempt),
        (f"{invariants.RULES}: R15",),
    ),
}
# For the bugs that few unfocused runs would show.
FOCUS = {
    "no grace after an outage or a pause": Focus("outage"),
    "a client that ignores min_revision": Focus("renderer_lags"),
    "a renderer that answers before its replay": Focus("renderer_lags"),
    "a shortened retention that does not wait": Focus("compact", replaces_streams=True),
    "a renderer that trusts a downgraded agent's last report": Focus("agent_replaced", {"standby": True}),
    "no handover to a standby": Focus("overload", {"standby": True}),
    "zones ignored": Focus("compact", {"standby": True, "labels": (), "dvr": None}),
    "disk sizes ignored": Focus("compact", {"labels": (), "dvr": Dvr(timedelta(days=30))}),
    "pre-emption by any stream": Focus(
        "compact", {"labels": (), "preemption": Preemption.NONE}, replaces_streams=True, crowded=True
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    (components, expected), focus = BUGS[bug], FOCUS.get(bug, EVERYTHING)
    # Only the runs in which the control plane alone fails can show a needless move, and the others show all else.
    seeds = (seed for seed in range(600) if (seed % CONTROL_PLANE_ONLY_EVERY == 0) == (invariants.STILL in expected))
    caught = next((run for seed in seeds if (run := simulate(seed, components, focus)).failure), None)

    assert caught is not None
    assert caught.failure.startswith(expected), caught.transcript()
    assert simulate(caught.seed, focus=focus).failure is None


def test_a_batch_that_fails_prints_the_seed_and_its_transcript(capsys):
    assert main(["0", "12"], Components(relay=bugs.RelayThatSkipsToTheNewestWrite)) == 1

    output = capsys.readouterr().out
    assert "inventory-1  starts" in output
    assert f"FAILED       {invariants.WRITES}" in output
    assert re.search(r"^seed (\d+): .*\npython -m tests.simulation \1 1$", output, re.MULTILINE)
