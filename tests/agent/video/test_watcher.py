"""Samples do not pile up at a MediaMTX that is slow to answer them."""

import asyncio
from contextlib import asynccontextmanager

from headend.agent.reconcile.paths import MediaPath, Observations, ObservedPath
from headend.agent.video import watcher
from tests.support.waiting import eventually


async def test_no_more_samples_begin_while_many_wait_for_an_answer(monkeypatch):
    asked, refuse = [], asyncio.Semaphore(0)

    @asynccontextmanager
    async def sampling(_address, path, _key):
        asked.append(path)
        await refuse.acquire()
        raise watcher.SampleError("refused")
        yield

    monkeypatch.setattr(watcher, "sampling", sampling)
    paths = {f"cam{number}": ObservedPath(MediaPath(), ready=True, tracks=("H264",)) for number in range(100)}
    async with asyncio.TaskGroup() as tasks:
        watching = watcher.VideoWatcher("", "", tasks, lambda: None)
        await watching.observe(Observations(paths))

        def after_a_tick():
            watching._start_samples(0.0)
            return len(asked)

        await eventually(after_a_tick, interval=0.01)
        await eventually(after_a_tick, interval=0.01)
        await asyncio.sleep(0)
        waiting = len(asked)
        refuse.release()
        await eventually(lambda: after_a_tick() > waiting, interval=0.01)
        await watching.observe(Observations())
    assert (waiting, len(asked)) == (25, 26)
