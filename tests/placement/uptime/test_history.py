"""The history's arithmetic, its limits, and its CSV."""

import csv
import io
import random
from collections import Counter

import pytest

from headend.model import bounds
from headend.placement.uptime.changes import add_change
from headend.placement.uptime.history import KEPT_MS, MANY_RECORDS, History
from headend.placement.uptime.report import ABSENT, DOWN, OFF, UNKNOWN, UP, Range, report
from headend.v1.uptime_pb2 import StreamUptime, UptimeChange
from headend.wire.uptime import to_csv, uptime_to_json


def change(second, video, recording=OFF, cause="", starting=False):
    return UptimeChange(time_ms=second * 1000, video=video, recording=recording, cause=cause, starting=starting)


def reported(changes, start, end, periods=((1, 10**6),), *, is_new=True):
    history = History()
    for each in changes:
        add_change(history, ["cam"], each, are_new=is_new)
    over = Range(start * 1000, end * 1000, [(left * 1000, right * 1000) for left, right in periods], 0)
    found = report(history.changes("cam", over.start), over, with_interruptions=True)
    return found and uptime_to_json(found)


def listed(row):
    return [(each["kind"], each["seconds"], each["cause"]) for each in row["interruptions"]]


def stored(history, topic):
    for key, value, _ in history.take_records():
        topic.pop(key, None)
        topic.update({key: value} if value is not None else {})
    loaded = History()
    list(loaded.load(topic))
    return loaded


def test_the_totals_are_those_of_counting_each_second():
    for seed in range(60):
        rng = random.Random(seed)
        times = sorted(rng.sample(range(20, 400), 150))
        states = {time: rng.choice([UP, UP, DOWN, UNKNOWN, OFF, ABSENT]) if time > times[0] else UP for time in times}
        edges = [10, *sorted(rng.sample(range(11, 400), 7))]
        periods, (start, end) = list(zip(edges[::2], edges[1::2], strict=True)), sorted(rng.sample(range(420), 2))
        counted, state, outages, before = Counter(), ABSENT, 0, None
        for second in range(end):
            state = states.get(second, state)
            seen = state if state in (OFF, ABSENT) or any(a <= second < b for a, b in periods) else UNKNOWN
            if second >= start:
                counted[seen] += 1
                outages, before = outages + (seen == DOWN != before), seen
        changes = [change(time, state, state, "x" * 90) for time, state in states.items()]
        row = reported(changes, start, end, periods)
        assert bool(row) == bool(counted.keys() - {ABSENT}), seed
        if row:
            assert [row[f"{what}_seconds"] for what in ("live", "down", "unknown")] == [
                counted[state] for state in (UP, DOWN, UNKNOWN)
            ], seed
            assert (row["outages"], row["recorded_seconds"]) == (outages, counted[UP]), seed


def test_time_before_the_history_began_is_unknown_and_lowers_the_share():
    row = reported([change(100, UP)], 50, 150, [(100, 150)], is_new=False)
    assert (row["live_percent"], row["unknown_percent"], row["recorded_percent"]) == (50, 50, None)


@pytest.mark.parametrize(("takes", "outages"), [(30, 0), (31, 1)])
def test_the_start_of_a_stream_that_was_just_enabled_is_an_outage_only_if_it_takes_long(takes, outages):
    changes = [change(10, OFF), change(100, DOWN, DOWN, "no video yet", True), change(100 + takes, UP, UP)]
    assert reported(changes, 1, 200)["outages"] == outages
    assert reported(changes[:2], 1, 100 + takes)["outages"] == outages


def test_an_outage_keeps_the_first_cause_that_explains_it_and_a_lost_recording_is_no_outage():
    changes = [
        *(change(10, UP, UP), change(20, DOWN, DOWN, "no video yet", True), change(21, DOWN, DOWN, "refused")),
        *(change(22, DOWN, DOWN, "no video yet", True), change(23, DOWN, DOWN, "timed out"), change(34, UP, UP)),
        *(change(40, UP, DOWN, "the disk is full"), change(46, UP, UP)),
    ]
    row = reported(changes, 10, 110)
    assert listed(row) == [("outage", 14, "refused"), ("not_recorded", 6, "the disk is full")]
    assert (row["live_percent"], row["recorded_percent"], row["outages"]) == (86, 80, 1)


def test_one_missed_second_in_ninety_days_is_not_shown_as_all_of_the_time():
    end = 10 + KEPT_MS // 1000
    assert reported([change(10, UP), change(20, DOWN), change(21, UP)], 10, end, [(1, end)])["live_percent"] == 99.999


def flapping(history, name, changes):
    for second in range(1, changes + 1):
        history.add([name], change(second, DOWN if second % 2 else UP, cause="x" * 200))


def test_a_flapping_stream_loses_its_oldest_changes_and_that_time_is_unknown():
    history, topic = History(), {}
    flapping(history, "a/1", 1000)
    history.rename("a/1", "b")
    flapping(history, "c", 1000)
    loaded = stored(history, topic)
    assert (loaded.parts, set(loaded.parts)) == (history.parts, {"b", "c"})
    assert 0.9 < sum(map(len, loaded.parts["c"])) / bounds.MAX_UPTIME_BYTES_PER_STREAM <= 1
    row = uptime_to_json(report(loaded.changes("b", 0), Range(1000, 9000, [(0, 10**7)], 0), with_interruptions=True))
    assert listed(row) == [("unknown", 8, "the history does not reach back this far")]


def test_what_is_too_old_or_too_much_leaves_the_topic_and_a_quiet_stream_keeps_its_state():
    history, topic = History(), {}
    flapping(history, "long", 400)
    flapping(history, "short", 40)
    history.add(["quiet"], change(1, UP))
    history.add(["gone"], change(1, ABSENT))
    history.observe(0, 1000)
    history.observe(5000, 2 * KEPT_MS)
    list(history.expire(1000, (), most_bytes=30_000))
    assert 26_000 < sum(len(part) for parts in history.parts.values() for part in parts) <= 30_000
    assert len(history.changes("short", 0)) == 40
    stored(history, topic)
    list(history.expire(KEPT_MS + 500_000, {"quiet"}))
    loaded = stored(history, topic)
    assert {name: len(parts) for name, parts in loaded.parts.items()} == {"long": 1, "short": 1, "quiet": 1}
    assert (loaded.periods, len(topic)) == ([(5000, 2 * KEPT_MS)], 4)


def test_streams_that_change_together_share_a_history_until_they_part_and_many_are_stored_in_order():
    history, topic, names = History(), {}, [f"cam{number}" for number in range(MANY_RECORDS + 1)]
    add_change(history, names, change(10, UP), are_new=True)
    add_change(history, names[:1], change(30, DOWN), are_new=True)
    add_change(history, names, change(20, OFF), are_new=True)
    history.observe(0, 1000)
    loaded = stored(history, topic)
    assert list(topic) == [*sorted(f"stream/{name}/0" for name in names), "observed/0"]
    assert loaded.parts == history.parts
    assert [len(set(map(id, each.parts.values()))) for each in (history, loaded)] == [2, 2]
    seconds = [[each.time_ms // 1000 for each in loaded.changes(name, 0)] for name in names[:2]]
    assert seconds == [[0, 10, 30, 30], [0, 10, 20]]


def test_an_unreadable_record_takes_the_earlier_ones_with_it_so_that_no_state_is_stretched_over_it():
    history, topic = History(), {}
    flapping(history, "cam", 60)
    stored(history, topic)
    loaded = stored(History(), topic | {"stream/cam/1": b"\xff", "stream/x": b"", "other/1": b"?"})
    assert loaded.parts == {"cam": history.parts["cam"][2:]}


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ('Door, "north"\nside', 'Door, "north"\nside'),
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("+1", "'+1"),
        ("a;=1+1", "a;'=1+1"),
    ],
)
def test_text_stays_text_in_a_spreadsheet(title, cell):
    row = uptime_to_json(StreamUptime(stream="cam", title=title, interruptions=[{"cause": title}]))
    (shares,), (outage,) = (csv.DictReader(io.StringIO(to_csv([row], "", "", interruptions=i))) for i in (False, True))
    assert (shares["title"], outage["title"], outage["cause"]) == (cell, cell, cell)
