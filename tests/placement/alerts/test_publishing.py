"""From inventory's records to alerts, through the real service and a real log."""

import time
from contextlib import aclosing

import pytest

from headend.eventlog.log import LogError
from headend.events.alerts import ALERT_PREFIX, PROBLEM_PREFIX, alert_in, time_text
from headend.events.topics import ALERT_STATE
from headend.placement import health_feed
from headend.placement.alerts import publisher
from headend.placement.alerts.problems import Timing
from headend.telemetry.metrics import Gauge
from tests.placement.records import deleted, stream, streamer
from tests.support.waiting import eventually

QUICK = {"startup_delay_seconds": 0, "alerts": Timing(after=0.02, clear_after=0.02)}
DVR = {"retention": {"seconds": 3600}}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(health_feed, "SETTLE_SECONDS", 0.01)
    monkeypatch.setattr(publisher, "_TICK_SECONDS", 0.005)


def running(name="cam", state="LIVE", role="INGEST", **more):
    return {"name": name, "role": f"ROLE_{role}", "state": f"STREAM_STATE_{state}", **more}


async def values(site, prefix):
    async with aclosing(site.events.read(ALERT_STATE)) as batches:
        return [value for key, value, _ in (await anext(batches)).records if value and key.startswith(prefix)]


class Inbox:
    def __init__(self, site):
        self.site, self.seen = site, 0

    async def items(self):
        alerts = map(alert_in, await values(self.site, ALERT_PREFIX))
        return [(alert.type.removeprefix("alert."), item) for alert in alerts for item in alert.items]

    async def next(self, *expected):
        """Each is a type, a name, and the cause or, for an ending, the resolution."""

        async def arrived():
            return len(new := (await self.items())[self.seen :]) >= len(expected) and new

        new = await eventually(arrived, 10, interval=0.01)
        self.seen += len(new)
        assert sorted(f"{k} {i['name']} {i.get('resolution', i['cause'])}" for k, i in new) == sorted(expected)
        return dict(new)


async def gauge(placement, wanted):
    return {r.labels["cause"]: r.value async for r in placement.service.readings() if r.gauge is wanted and r.value}


async def start(site, *records):
    await site.write(*records)
    placement = await site.start(**QUICK)
    await eventually(lambda: placement.service._troubles._feed.complete.is_set(), interval=0.01)
    return placement, Inbox(site)


async def test_each_kind_of_problem_is_told_with_its_cause_and_so_is_its_end(site):
    cam = {"dvr": DVR, "labels": ["indoor"]}
    placement, inbox = await start(site, streamer("a", entries=[running()]), stream("cam", **cam))

    await site.write(streamer("a", entries=[running(state="FAILING", error="refused", unnoticed_seconds=10)]))
    told = await inbox.next("stream.down cam ingest_failing", "recording.stopped cam no_video")
    assert [told["stream.down"][key] for key in ("detail", "streamer", "labels")] == ["refused", "a", ["indoor"]]
    assert await gauge(placement, Gauge.STREAMS_DOWN) == {"ingest_failing": 1}

    await site.write(streamer("a", entries=[running(state="FAILING", error="read-only", not_recording=True)]))
    assert (await inbox.next("stream.up cam recovered"))["stream.up"]["seconds"] >= 10
    assert await gauge(placement, Gauge.STREAMS_DOWN) == {}
    assert await gauge(placement, Gauge.NOT_RECORDED) == {"recorder_failing": 1}

    await site.write(streamer("a", entries=[running()], load={"dvr_percent": 90}))
    await inbox.next("recording.resumed cam recovered", "disk.nearly-full a over_limit")

    await site.write(streamer("a", entries=[running()]), stream("cam", dvr=DVR | {"backups": 1}))
    told = await inbox.next("disk.cleared a recovered", "demand.unmet cam unplaced", "copies.short cam copy_missing")
    assert told["demand.unmet"]["role"] == "dvr_backup"

    await site.write(streamer("b", entries=[running(role="DVR_BACKUP")]))
    await inbox.next("demand.met cam recovered", "copies.restored cam recovered")


@pytest.mark.parametrize("at_once", [False, True])
async def test_a_failover_counts_from_the_loss_of_the_signal_however_quick_the_new_ingest_is(site, at_once):
    unapproved = streamer("new", "OFFLINE", approved=False)
    placement, inbox = await start(site, streamer("a", entries=[running()]), stream("cam"), unapproved)
    await site.write(streamer("b", entries=[]), streamer("a", "SIGNAL_LOST", entries=[running()]))
    conditions = placement.service._troubles._feed.conditions
    await eventually(lambda: conditions["cam"][0].video.cause == "signal_lost", interval=0.01)
    lost = conditions["cam"][1]
    await eventually(lambda: time.time() > lost + QUICK["alerts"].after, interval=0.01)

    await site.write(streamer("a", "OFFLINE", entries=[running()]), streamer("b", entries=[running()] * at_once))
    up = ["stream.up cam recovered"]
    told = await inbox.next("streamer.offline a silent", "stream.down cam streamer_offline", *up * at_once)
    assert (told["stream.down"]["streamer"], told["stream.down"]["since"]) == ("a", time_text(lost))
    await site.write(streamer("b", entries=[running()]), streamer("a", entries=[]))
    await inbox.next("streamer.online a recovered", *up * (not at_once))


async def test_the_next_leader_repeats_nothing_and_tells_what_changed_meanwhile(site):
    names = ("stays", "heals", "goes", "rests", "breaks")
    failing = {name: running(name, "FAILING", error="refused") for name in names}
    before = [*(failing[name] for name in names[:4]), running("breaks")]
    first, inbox = await start(site, streamer("a", entries=before), *map(stream, names))
    await inbox.next(*(f"stream.down {name} ingest_failing" for name in names[:4]))
    await first.end()

    after = [failing["stays"], running("heals"), failing["breaks"]]
    await start(site, streamer("a", entries=after), deleted("goes"), stream("rests", disabled=True))
    ends = "stream.up heals recovered", "stream.up goes deleted", "stream.up rests not_wanted"
    await inbox.next(*ends, "stream.down breaks ingest_failing")
    assert len(await values(site, PROBLEM_PREFIX)) == 2


@pytest.mark.parametrize("stored", [False, True])
async def test_an_alert_whose_write_fails_is_in_the_topic_once_whether_or_not_it_was_stored(site, monkeypatch, stored):
    append, failures = site.events._append, []

    async def failing_once(topic, epoch, records):
        if failures or not any(record.key.startswith(ALERT_PREFIX) for record in records):
            return await append(topic, epoch, records)
        if stored:
            await append(topic, epoch, records)
        failures.append(topic)
        raise LogError("no answer")

    monkeypatch.setattr(site.events, "_append", failing_once)
    _, inbox = await start(site, streamer("a", entries=[running(state="FAILING", error="refused")]), stream("cam"))
    await inbox.next("stream.down cam ingest_failing")
    await site.write(streamer("a", entries=[running()]))
    await inbox.next("stream.up cam recovered")
    assert failures == [ALERT_STATE]


async def test_the_oldest_alerts_leave_the_topic_when_it_is_full(site, monkeypatch):
    monkeypatch.setattr(publisher, "MAX_KEPT_BYTES", 700)
    _, inbox = await start(site, streamer("a", entries=[running(state="FAILING", error="refused")]), stream("cam"))
    await inbox.next("stream.down cam ingest_failing")
    await site.write(streamer("a", entries=[running()]))

    async def only_the_end():
        return [kind for kind, _ in await inbox.items()] == ["stream.up"]

    await eventually(only_the_end)
