"""Retries and supervision, on the simulation's virtual clock."""

import asyncio
import logging
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from headend.eventlog.log import LogError
from headend.events.leadership import lead_forever
from headend.tasks.retries import Backoff, ErrorLog, repeat, retry
from headend.tasks.supervision import background, detach, race, supervise
from tests.simulation.clock import EPOCH, Clock, Process


def run(coroutine):
    clock = Clock(0)
    task = Process(clock, "test").create_task(coroutine)
    clock.run(1000)
    return task.result()


class Script:
    """Each call takes the next step: it raises an error, or takes so many seconds and returns them."""

    def __init__(self, *steps):
        self.steps, self.times = list(steps), []

    async def __call__(self, *_):
        self.times.append(asyncio.get_running_loop().time() - EPOCH)
        if isinstance(step := self.steps.pop(0), Exception):
            raise step
        await asyncio.sleep(step)
        return step


async def idle(stopped):
    try:
        await asyncio.Event().wait()
    finally:
        stopped.append(True)


def test_a_retry_returns_the_first_result_and_logs_a_repeated_error_once(caplog):
    work = Script(OSError("a"), OSError("a"), OSError("b"), 7)
    assert run(retry(work, on=OSError, pause=2, on_error=ErrorLog(logging.getLogger(), "waiting: %s"))) == 7
    assert work.times == [0, 2, 4, 6]
    assert caplog.messages == ["waiting: a", "waiting: b"]


@pytest.mark.parametrize("error", [KeyError("passing"), OSError("lasting")])
def test_an_unexpected_error_is_not_retried(error):
    with pytest.raises(type(error)):
        run(retry(Script(error, 0), on=OSError, when=lambda error: "passing" in str(error), pause=1))


def test_past_the_deadline_the_last_error_is_raised():
    with pytest.raises(OSError, match="3"):
        run(retry(Script(*map(OSError, range(9))), on=OSError, pause=1, give_up_after=2.5))


def test_pauses_double_up_to_the_longest_and_start_over_after_a_long_run():
    work = Script(0, OSError(), 0, 0, 20, 0, KeyError())
    with pytest.raises(KeyError):
        run(repeat(work, on=OSError, pause=Backoff(1, 4, reset_after=10)))
    assert work.times == [0, 1, 3, 7, 11, 32, 34]


def test_cancellation_is_not_retried():
    async def main():
        async with asyncio.timeout(1):
            await repeat(Script(5, 5), on=Exception, pause=1)

    with pytest.raises(TimeoutError):
        run(main())


def test_a_supervised_task_that_dies_is_logged_and_restarted(caplog):
    work = Script(KeyError("bug"), 0)
    run(supervise("counting", work))
    assert work.times == [0, 1]
    assert "counting failed" in caplog.text
    assert "KeyError: 'bug'" in caplog.text


def test_a_background_task_that_dies_ends_its_block_with_its_own_error():
    async def main():
        async with background(Script(KeyError())()):
            await idle(stopped)

    stopped = []
    with pytest.raises(KeyError):
        run(main())
    assert stopped


def test_a_background_task_has_stopped_when_its_block_is_left():
    async def main():
        async with background(idle(stopped := []), Script(0)()):
            await asyncio.sleep(1)
        return list(stopped)

    assert run(main())


def test_a_race_ends_with_its_first_task_and_hides_no_error(caplog):
    run(race(idle(stopped := []), Script(1)()))
    assert stopped
    with pytest.raises(KeyError):
        run(race(idle([]), Script(KeyError())(), Script(OSError("second"))()))
    assert caplog.messages == ["a task failed while it was being stopped: OSError('second')"]


def test_the_error_of_a_detached_task_is_logged(caplog):
    async def main():
        detach("ending a call", Script(KeyError())())

    run(main())
    assert caplog.messages == ["ending a call failed"]


def test_a_pause_may_depend_on_the_error():
    work = Script(OSError(3), OSError(5), 0)
    run(retry(work, on=OSError, pause=lambda error: error.args[0]))
    assert work.times == [0, 3, 8]


def test_a_leader_stands_again_after_each_term_and_its_standby_work_stops_first():
    @asynccontextmanager
    async def elect(_):
        await asyncio.sleep(1)
        yield

    async def lead(_):
        assert len(stopped) == len(terms.times) + 1
        await terms()

    terms, stopped, errors = Script(LogError(), OSError(), 0, KeyError()), [], []
    options = {"on_error": errors.append, "also_on": (OSError,), "on_standby": lambda: idle(stopped)}
    with pytest.raises(KeyError):
        run(lead_forever(SimpleNamespace(lead=elect), "topic", lead, **options))
    assert terms.times == [1, 2.5, 4, 5.5]
    assert list(map(type, errors)) == [LogError, OSError]
