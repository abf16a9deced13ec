import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from headend.client import watch
from headend.inventory.heartbeats import liveness
from headend.inventory.outbox import relay
from headend.placement.scheduler import scheduler
from headend.renderer import service as renderer
from tests.simulation import log, witness
from tests.simulation.__main__ import main
from tests.simulation.world import CALM_EVERY, SETTLES, simulate

QUICK_BATCH = range(80)
FAULTS = {
    *(f"{service} {fault}" for service in ("inventory", "placement", "renderer") for fault in ("crash", "pause")),
    *("partition", "log outage", "database outage", "compaction"),
    *("machine restart", "machine lost for good", "machine cut off", "fleet cut off", "overload"),
    *("delay", "duplicate", "lost answer", "reset", "split batch", "append in doubt", "commit in doubt"),
}


@pytest.fixture(scope="module")
def runs():
    return [simulate(seed) for seed in QUICK_BATCH]


def test_every_seed_of_the_quick_batch_keeps_every_promise(runs):
    for run in runs:
        if run.failure:
            pytest.fail(run.transcript(), pytrace=False)


def test_the_quick_batch_reaches_each_kind_of_fault_and_what_answers_it(runs):
    reached = set(sum((run.counts for run in runs), Counter()))

    assert {name.removeprefix("fault: ") for name in reached if name.startswith("fault: ")} == FAULTS
    assert reached >= {"takeovers", "fenced writes", "braked sweeps", "layouts with a handover"}
    assert reached >= {f"cause: {cause}" for cause in ("streamer_offline", "cpu_limit", "stream_limit", "no_fit")}


def test_a_seed_gives_the_same_transcript_whatever_the_hash_seed_and_whatever_ran_before(runs):
    script = "from tests.simulation.world import simulate\nfor n in range(20, 14, -1): print(simulate(n).transcript())"
    expected = "".join(runs[seed].transcript() + "\n" for seed in range(20, 14, -1))

    for hash_seed in ("1", "2"):
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        told = subprocess.check_output(
            [sys.executable, "-c", script], env=env, cwd=Path(__file__).parents[2], text=True
        )
        assert told == expected


def no_fencing(patch):
    patch.setattr(log.Topic, "admits", lambda topic, writer: True)


def a_scheduler_that_forgets_its_layout_on_restart(patch):
    stored_layouts = scheduler.stored_layouts
    patch.setattr(scheduler, "stored_layouts", lambda commit: stored_layouts(None))


def no_grace_after_an_outage_or_a_pause(patch):
    sweep = liveness.Liveness.sweep

    def never_late(self, pulses, now, **options):
        self._swept = now
        return sweep(self, pulses, now, **options)

    patch.setattr(liveness.Liveness, "sweep", never_late)
    patch.setattr(liveness, "BRAKE_LEAST", 100)  # the brake would hide it


def a_client_that_ignores_min_revision(patch):
    request = watch.WatchConfigRequest
    patch.setattr(watch, "WatchConfigRequest", lambda **fields: request(**fields | {"min_revision": 0}))


def a_renderer_that_answers_before_its_replay(patch):
    async def at_once(self, min_revision):
        self.why_not = ""

    patch.setattr(renderer.Progress, "reach", at_once)


def a_relay_that_publishes_only_the_newest_write(patch):
    pending = relay.Relay._pending

    def newest(self, sql):
        self._published = max(self._published, sql.revision - 1)
        return pending(self, sql)

    patch.setattr(relay.Relay, "_pending", newest)


def a_renderer_that_misses_a_change_of_settings(patch):
    refresh = renderer.Fleet._refresh

    def only_with_a_layout(self, name, records, layouts, edits):
        if f"stream/{name}" in layouts or name not in self._layouts:
            return refresh(self, name, records, layouts, edits)
        self._record(name, records)
        return 0

    patch.setattr(renderer.Fleet, "_refresh", only_with_a_layout)


BUGS = {
    no_fencing: (witness.ORDER, witness.RULES),
    a_scheduler_that_forgets_its_layout_on_restart: (witness.RULES, witness.STILL),
    no_grace_after_an_outage_or_a_pause: (witness.STILL,),
    a_client_that_ignores_min_revision: (witness.NEWER,),
    a_renderer_that_answers_before_its_replay: (witness.NEWER, witness.PLANNED),
    a_relay_that_publishes_only_the_newest_write: (witness.WRITES,),
    a_renderer_that_misses_a_change_of_settings: (SETTLES,),
}


@pytest.mark.parametrize("plant", BUGS, ids=lambda plant: plant.__name__)
def test_a_planted_bug_is_caught(plant, monkeypatch):
    plant(monkeypatch)
    # Only the runs in which the control plane alone fails can show a needless move.
    seeds = range(0, 300, CALM_EVERY if BUGS[plant] == (witness.STILL,) else 1)
    caught = next((run for run in map(simulate, seeds) if run.failure), None)
    monkeypatch.undo()

    assert caught is not None
    assert caught.failure.startswith(BUGS[plant]), caught.transcript()
    assert simulate(caught.seed).failure is None


def test_a_batch_that_fails_prints_the_seed_and_its_transcript(monkeypatch, capsys):
    a_relay_that_publishes_only_the_newest_write(monkeypatch)
    monkeypatch.setattr(sys, "argv", ["simulation", "0", "12"])

    assert main() == 1

    told = capsys.readouterr().out
    assert "inventory-1  starts" in told
    assert f"FAILED       {witness.WRITES}" in told
    assert re.search(r"^seed (\d+): .*\npython -m tests.simulation \1 1$", told, re.MULTILINE)
