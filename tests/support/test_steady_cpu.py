import subprocess
import sys

import pytest

from headend.agent.machine import read_counters
from tests.support.programs import spawn
from tests.support.waiting import block_until

BUSY_SHARE = (
    "from headend.agent.machine import read_counters\nc = read_counters()\nprint(c.busy_seconds / c.cpu_seconds)"
)


@pytest.mark.parametrize(("name", "arguments"), [("headend", ["agent"]), ("fork_server.py", [])])
def test_an_agent_that_a_test_starts_sees_a_machine_that_is_one_percent_busy(tmp_path, name, arguments):
    (tmp_path / name).write_text(BUSY_SHARE)
    process = spawn([sys.executable, tmp_path / name, *arguments], stdout=subprocess.PIPE)
    assert float(process.communicate(timeout=60)[0]) == pytest.approx(0.01)


def test_any_other_process_reads_the_real_counters_and_they_advance():
    before = read_counters()
    assert before.busy_seconds / before.cpu_seconds != pytest.approx(0.01)
    block_until(lambda: read_counters().busy_seconds > before.busy_seconds, timeout=30)
