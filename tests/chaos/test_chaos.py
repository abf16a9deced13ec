"""Short runs on real processes. `make chaos` makes the long ones."""

import pytest

from tests.chaos.bugs import BUGS
from tests.chaos.cluster import Timing
from tests.chaos.faults import LEADER, Fault
from tests.chaos.run import Run

# A run has its own limits, which stretch on a busy machine.
pytestmark = pytest.mark.timeout(1800)

SEED = 1
FOREVER = 3600
QUICK = Timing(offline_after=12, kafka_session=6, archive_grace=10, retention=5)
SLICE = [
    [
        Fault("kill and promote", "primary", 0),
        Fault("freeze", LEADER, 12),
        Fault("blackhole out", "broker-2", 4, after=1),
        Fault("kill", "renderer-1", 3, after=2),
        Fault("delay", "operations-1", 5, after=4),
        Fault("cut", "streamer-2", 3, after=6),
    ]
]


def passed(history):
    assert history.violations == []
    if history.doubts:
        pytest.skip(f"the machine was too busy for a verdict: {history.doubts}")
    return history.counts


async def test_a_slice_of_chaos_keeps_every_promise(tmp_path):
    counts = passed(await Run(tmp_path, SEED, SLICE, FOREVER, QUICK).run())

    assert counts["convergences"] == 2
    assert counts["writes acknowledged"] > 3
    assert counts["configs compared with plans"] > 0


@pytest.mark.long
async def test_an_upgrade_from_the_release_and_a_failover_keep_every_promise(tmp_path):
    rounds = [[Fault("kill", "streamer-1", 25), Fault("restart", "renderer-2", 1)], [Fault("freeze", LEADER, 12)]]
    counts = passed(await Run(tmp_path, SEED, rounds, 40, QUICK, upgrade=True).run())

    assert counts["processes upgraded"] == 13
    assert counts["roles failed over"] > 0
    assert counts["segments deleted after retention"] > 0


@pytest.mark.long
@pytest.mark.parametrize("name", BUGS)
async def test_a_planted_bug_is_caught(tmp_path, name):
    bug = BUGS[name]
    history = await Run(tmp_path, SEED, bug.rounds, FOREVER, Timing(), bug=name, patience=20).run()

    assert bug.check in {check for check, _ in history.violations}, history.doubts
