"""Heartbeats do not wait for writes, status changes leave room for them, and the short cuts change no answer."""

import asyncio
import contextlib
import random
import threading

import pytest

from headend.inventory.api.report_checks import check_report
from headend.inventory.heartbeats import answer_window, batches, reports
from headend.inventory.heartbeats.batches import Batches
from headend.inventory.heartbeats.cached_streamer import CachedStreamer
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.heartbeats.reports import Reports
from headend.inventory.storage.store import SCHEMA, Store
from headend.inventory.storage.tables import STREAMER
from headend.rpc.refusal import RefusalError, unavailable
from headend.sql.database import Database
from headend.tasks.supervision import background
from headend.v1.inventory_pb2 import ReportStatusRequest
from tests.support.waiting import eventually


@contextlib.asynccontextmanager
async def replica(url, **options):
    with contextlib.closing(Database(url)) as database:
        await database.write(SCHEMA.migrate)
        store = Store(database, **options)
        taker = Reports(store, Timeouts())
        async with background(taker.keep_storing()):
            yield taker, store


def heartbeat(cpu=10, **fields):
    return ReportStatusRequest(**{"streamer": "a", "load": {"cpu_percent": cpu}, "hardware": {"gpus": 1}} | fields)


async def stored(store):
    return await store.database.read(lambda sql: sql.execute(STREAMER.select()).all())


async def test_a_heartbeat_is_answered_during_a_long_write_even_by_a_replica_that_is_new_to_it(database_url):
    async with replica(database_url) as (old, store), replica(database_url) as (new, _):
        revision = (await old.take(heartbeat())).revision
        locked, done = threading.Event(), threading.Event()
        writing = asyncio.create_task(store.write(lambda _: (locked.set(), done.wait())))
        try:
            await eventually(locked.is_set)
            sweeping = asyncio.gather(old.sweep(can_act=True), new.sweep(can_act=True))
            async with asyncio.timeout(30):
                assert (await new.take(heartbeat(11))).revision == revision
                assert (await old.take(heartbeat(12))).revision == revision
                old.forget(["a"])
                assert (await old.take(heartbeat(13))).revision == revision
        finally:
            done.set()
        await asyncio.gather(writing, sweeping)


async def test_a_heartbeat_counts_although_its_streamer_was_edited_before_the_sweep(database_url):
    now = 100
    async with replica(database_url, clock=lambda: now) as (taker, store):
        await taker.take(heartbeat())
        (before,), now = await stored(store), 102
        await taker.take(heartbeat())
        taker.forget(["a"])
        await taker.sweep(can_act=True)
        (after,) = await stored(store)
        assert (after.report_time, after.latest) == (102, before.latest)


async def test_heartbeats_that_differ_in_load_alone_are_checked_whole_only_once(tmp_path, monkeypatch):
    async with replica(tmp_path / "inventory.db") as (taker, _):
        await taker.take(heartbeat())
        checked = []
        monkeypatch.setattr(reports, "check_report", lambda report: checked.append(check_report(report)))
        for cpu in (10, 11, 12, 11):
            await taker.take(heartbeat(cpu))
            await taker.sweep(can_act=True)
        assert len(checked) == 1


def mostly_repeated_reports(rng):
    choices = {
        "hardware": [None, {"gpus": 1}, {"gpus": 2}, {"gpus": -1}],
        "endpoints": [None, {"rtsp_url": "rtsp://h"}, {"rtsp_url": " RTSP://h"}],
        "instance_id": ["", "1", "1", "2"],
        "cluster_id": ["", "", "", "another"],
        "config_error": ["", "", "full"],
        "config_version": ["", "v1", "v2"],
        "lists_version": ["", "1", "2"],
        "archives": [None, None, None, {"names": ["cam"]}],
        "cleanup": [None, {}, {"clock_skew_seconds": 2}],
        "new_deletions": [None, None, [{"reason": "retention"}]],
    }
    loads = [None, {}, {"cpu_percent": 1}, {"cpu_percent": 2, "network_kbps": 5}] * 5
    loads += [{"cpu_percent": 50}, {"cpu_percent": -1}, {"dvr_percent": float("nan")}]
    for _ in range(60):
        fields = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}
        for _ in range(5):
            report = ReportStatusRequest(streamer="a", load=rng.choice(loads), **fields)
            if rng.random() < 0.1:
                report.load.MergeFromString(b"\xf8\x07\x01")  # a field of a later release
            yield report


async def test_a_repeated_report_has_the_effect_that_it_would_have_as_a_new_one(tmp_path, monkeypatch):
    async def history(path):
        now, seen = 100.0, []
        async with replica(path, clock=lambda: now) as (taker, store):
            for index, report in enumerate(mostly_repeated_reports(random.Random(1))):
                now += 0.5
                try:
                    seen.append(await taker.take(report))
                except RefusalError as refusal:
                    seen.append(refusal.code)
                if index % 3 == 0:
                    await taker.sweep(can_act=True)
                    seen.append(await stored(store))
        return seen

    short_cuts, take_repeated = [], CachedStreamer.take_repeated

    def counting(known, report):
        short_cuts.append(take_repeated(known, report))
        return short_cuts[-1]

    monkeypatch.setattr(CachedStreamer, "take_repeated", counting)
    quick = await history(tmp_path / "quick.db")
    monkeypatch.setattr(CachedStreamer, "take_repeated", lambda *_: False)
    assert quick == await history(tmp_path / "plain.db")
    assert sum(short_cuts) > 20


async def test_batches_keep_the_order_and_pause_only_between_busy_ones_that_are_not_full(monkeypatch):
    done = []

    async def work(items):
        done.append(items)
        return [unavailable("no") if item == 2 else -item for item in items]

    async def pause(_):
        done.append("pause")

    monkeypatch.setattr(batches, "BATCH_SIZE", 2)
    queue = Batches(work, pause_ratio=4)
    with monkeypatch.context() as patch:
        patch.setattr(asyncio, "sleep", pause)
        async with background(queue.run()):
            assert await queue.submit(9) == -9
            outcomes = await asyncio.gather(*map(queue.submit, range(5)), return_exceptions=True)
    assert [str(outcome) for outcome in outcomes] == ["0", "-1", "no", "-3", "-4"]
    assert done == [[9], [0, 1], [2, 3], "pause", [4]]


@pytest.mark.parametrize("stuck_seconds", [3_600, 0.001])
async def test_few_answers_are_written_at_once_and_stuck_ones_lose_their_place(monkeypatch, stuck_seconds):
    monkeypatch.setattr(answer_window, "SIZE", 2)
    monkeypatch.setattr(answer_window, "STUCK_SECONDS", stuck_seconds)
    window, begun, read = answer_window.AnswerWindow(), [], asyncio.Event()

    async def write(answer):
        begun.append(answer)
        await read.wait()

    tasks = [asyncio.create_task(window.send(write, answer)) for answer in range(7)]
    await asyncio.sleep(0)
    assert begun == [0, 1]
    tasks.pop(3).cancel()
    if stuck_seconds < 1:
        await eventually(lambda: len(begun) == len(tasks))
    read.set()
    await asyncio.gather(*tasks)
    assert begun == [0, 1, 2, 4, 5, 6]
