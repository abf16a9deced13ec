"""The history as the service keeps it, on a real log and with a clock that the test sets."""

import contextlib

import grpc
import pytest

from headend.eventlog.log import Record
from headend.eventlog.sqlite_file import LogFile
from headend.events.topics import PULSE, PULSE_KEY, UPTIME
from headend.placement import health_feed
from headend.placement.uptime import listing, recorder
from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from headend.v1.placement_pb2 import SummarizeLayoutRequest
from headend.v1.uptime_pb2 import ListUptimeRequest, ObservedRecord
from headend.wire.uptime import uptime_to_json
from tests.placement.records import NOW, deleted, stream, streamer
from tests.support.waiting import eventually

DVR = {"retention": {"seconds": 60}}


class Watched:
    def __init__(self, site, pulses):
        self.site, self.pulses, self.second = site, pulses, 0

    async def start(self):
        self.placement = await self.site.start(startup_delay_seconds=0, clock=lambda: NOW + self.second)
        await self.rows()

    async def at(self, second, *records):
        self.second = second
        await self.placement.stub.SummarizeLayout(SummarizeLayoutRequest(min_revision=await self.site.write(*records)))
        self.second += 0.0001  # an answer waits for the changes from before it was asked for
        return await self.rows()

    async def pulse(self, second):
        """Returns once the history is stored up to then."""
        self.second = second

        async def is_stored():
            await self.pulses.append([Record(PULSE_KEY, b"")])
            key, value, _ = await self.site.events.last(UPTIME) or Record("", b"")
            return key.startswith("observed/") and ObservedRecord.FromString(value).end_ms == (NOW + second) * 1000

        await eventually(is_stored)

    async def rows(self, **query):
        request, rows = ListUptimeRequest(start_time={"seconds": NOW}, with_interruptions=True, **query), {}
        while True:
            page = await self.placement.stub.ListUptime(request)
            rows |= {each.stream: uptime_to_json(each) for each in page.streams}
            request.page_token = page.next_page_token
            if not request.page_token:
                return rows


def listed(row):
    return [(each["kind"], each["seconds"], each["cause"]) for each in row["interruptions"]]


@pytest.fixture
async def watched(site, monkeypatch):
    monkeypatch.setattr(health_feed, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(recorder, "_WRITE_SECONDS", 0.02)
    async with site.events.lead(PULSE) as pulses:
        await site.write(streamer("a", entries=[]))
        await (watched := Watched(site, pulses)).start()
        await watched.at(0, stream("cam", dvr=DVR), streamer("a", live={"cam": 1}))
        yield watched


def failing(error, **more):
    entry = {"name": "cam", "role": "ROLE_INGEST", "state": "STREAM_STATE_FAILING", "error": error, **more}
    return streamer("a", entries=[entry])


async def test_a_history_outlives_its_leader_and_a_rename_and_the_time_without_a_leader_is_unknown(watched):
    await watched.at(5, failing("refused"))
    await watched.at(9, failing("the disk is full", not_recording=True))
    await watched.at(11, streamer("a", live={"cam": 1}))
    await watched.pulse(20)
    await watched.placement.end()
    former = StreamRecord(stream={"name": "cam"}, delete_time={"seconds": NOW}, renamed_to="door")
    renaming = Record("stream/cam", former.SerializeToString()), stream("door", dvr=DVR)
    await watched.site.write(*renaming, streamer("a", live={"door": 1}))
    watched.second = 90
    await watched.start()
    await watched.pulse(100)
    (row,) = (await watched.rows()).values()
    assert (row["stream"], row["live_percent"], row["recorded_percent"], row["unknown_percent"]) == ("door", 26, 24, 70)
    assert listed(row) == [
        ("outage", 4, "on a: refused"),
        ("not_recorded", 2, "on a: the disk is full"),
        ("unknown", 70, "the control plane was not watching"),
    ]


async def test_the_time_in_which_inventory_was_silent_is_unknown(watched):
    await watched.pulse(10)
    watched.second = 50
    assert (await watched.rows())["cam"]["live_seconds"] == 10
    await watched.pulse(60)
    await watched.pulse(70)
    assert listed((await watched.rows())["cam"]) == [("unknown", 50, "the control plane was not watching")]


async def test_a_silent_streamer_is_unknown_since_its_last_report_and_a_failover_names_it(watched):
    lost = StreamerRecord.FromString(streamer("a", "SIGNAL_LOST", live={"cam": 1}).value)
    lost.streamer.status.silence_start_time.seconds = NOW + 2
    await watched.at(8, Record("streamer/a", lost.SerializeToString()), streamer("b", entries=[]))
    await watched.at(18, streamer("a", "OFFLINE", live={"cam": 1}))
    rows = await watched.at(21, streamer("b", live={"cam": 1}))
    assert listed(rows["cam"]) == [("unknown", 16, "the signal of a is lost"), ("outage", 3, "a went offline")]


async def test_a_stream_counts_only_while_it_exists_and_is_enabled(watched):
    await watched.at(2, stream("cam", disabled=True), streamer("a", entries=[]))
    await watched.at(6, stream("cam"))
    await watched.at(8, streamer("a", live={"cam": 1}))
    await watched.at(11, deleted("cam"))
    row = (await watched.at(15))["cam"]
    assert (row["live_percent"], row["live_seconds"], row["deleted"], listed(row)) == (100, 5, True, [])


async def test_a_list_is_filtered_and_paged_and_a_bad_request_is_refused(watched, monkeypatch):
    monkeypatch.setattr(listing, "_MOST_REPORTS", 2)
    await watched.at(1, stream("shops/1", labels=["door"]), stream("shops/2", namespace="nowhere"))
    await watched.at(3)
    for query, names in [
        ({}, ["cam", "shops/1", "shops/2"]),
        ({"page_size": 1}, ["cam", "shops/1", "shops/2"]),
        ({"filter": "stream=shops/*", "page_size": 1}, ["shops/1", "shops/2"]),
        ({"filter": "labels:door HOP"}, ["shops/1"]),
        ({"filter": "namespace=nowhere"}, ["shops/2"]),
        ({"troubled_only": True}, ["shops/2"]),
        ({"end_time": {"seconds": NOW + 1}}, ["cam"]),
    ]:
        assert list(await watched.rows(**query)) == names, query
    for query in ({"filter": "zone=a"}, {"end_time": {"seconds": 1}}, {"end_time": {"seconds": 2**60}}):
        with pytest.raises(grpc.aio.AioRpcError) as refusal:
            await watched.rows(**query)
        assert refusal.value.code() is grpc.StatusCode.INVALID_ARGUMENT


async def test_what_changes_while_the_topic_cannot_be_written_is_caught_up_and_that_time_is_unknown(watched):
    await watched.pulse(10)
    watched.second = 20
    with contextlib.closing(LogFile(watched.site.path)) as file:
        fenced = file.fence(UPTIME)
    await watched.site.write(failing("refused"))

    async def has_led_again():
        with contextlib.closing(LogFile(watched.site.path)) as file:
            return file.epoch(UPTIME) > fenced

    await eventually(has_led_again)
    await watched.rows()
    await watched.pulse(25)
    row = (await watched.rows())["cam"]
    assert listed(row) == [("unknown", 10, "the control plane was not watching"), ("outage", 5, "on a: refused")]
