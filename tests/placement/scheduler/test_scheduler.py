"""The pure core, on a virtual clock."""

import pytest

from headend.eventlog.log import Record
from headend.events.commits import Assembler
from headend.model.layout import Cause
from headend.placement.api.watching import Watch
from headend.placement.scheduler.layouts import MAX_COUNTED_CHANGES, MAX_OTHER_CHANGES, assignments_in
from headend.placement.scheduler.scheduler import Scheduler
from headend.v1.layout_pb2 import ROLE_EDGE, ROLE_INGEST, StreamLayout
from tests.placement.records import NOW, checkpoint, deleted, stream, streamer

LONG_AGO = NOW - 30 * 86_400
GARBAGE = b"\xff\xff\xff"


class Bench:
    """A scheduler between two compacted topics."""

    def __init__(self, *records):
        self.inputs, self.outputs, self.revision, self.now = {}, {}, 0, NOW + 10.0
        self.scheduler = Scheduler(None, startup_delay_seconds=3)
        self.write(*records)

    def write(self, *records, cluster_id="one"):
        self.revision += 1
        records = [*records, checkpoint(self.revision, cluster_id)]
        _compact(self.inputs, records)
        return self.step(_commit(records))

    def step(self, commit=None):
        outcome = self.scheduler.step(commit, self.now)
        _compact(self.outputs, outcome.records if outcome else ())
        return outcome

    def restart(self):
        self.scheduler = Scheduler(_commit(self.outputs.values()), startup_delay_seconds=3)
        return self.step(_commit(self.inputs.values()))

    def layout(self, name):
        return StreamLayout.FromString(self.outputs[f"stream/{name}"].value)

    def held(self):
        stored = {key[len("stream/") :]: record.value for key, record in self.outputs.items() if "stream/" in key}
        return {" ".join(assignment) for assignment in assignments_in(stored)}

    def ingests_on(self, name):
        return sum(held.endswith(f" {name} ingest") for held in self.held())


def _compact(topic, records):
    for record in records:
        topic.pop(record.key, None)
        if record.value is not None:
            topic[record.key] = record


def _commit(records):
    assembler = Assembler()
    assembler.add(list(records))
    return assembler.take()


def cams(count, **settings):
    return [stream(f"cam{number}", **settings) for number in range(count)]


def every_role():
    return Bench(
        streamer("a"),
        streamer("old", archives=["cam"], cordoned=True, private_url="rtsp://old:8554"),
        streamer("d1", kind="KIND_DVR", archives=["cam"]),
        streamer("d2", kind="KIND_DVR", archives=["cam"]),
        streamer("e", kind="KIND_EDGE"),
        stream("cam", dvr={"backups": 1}),
    )


def test_a_revision_that_changes_nothing_still_gets_its_checkpoint():
    bench = Bench(streamer("a"), stream("cam"))
    assert bench.write(stream("cam", title="Lobby")).records == [checkpoint(2, headers={})]


def test_a_restart_writes_nothing_and_no_record_holds_a_password():
    bench = every_role()
    assert len(bench.held()) == 5
    assert bench.restart().records == []
    assert not any(b"hunter2" in record.value for record in bench.outputs.values())


def test_an_assignment_keeps_its_time_while_others_change():
    bench = Bench(streamer("m"), stream("cam"))
    bench.now += 50
    bench.write(streamer("e", kind="KIND_EDGE"))
    times = [(held.streamer, held.assign_time.seconds) for held in bench.layout("cam").assignments]
    assert times == [("e", NOW + 60), ("m", NOW + 10)]


def test_history_is_bounded_and_edges_do_not_push_moves_out_of_it():
    bench = Bench(streamer("a"), stream("cam"))
    for _ in range(30):
        bench.write(stream("cam", disabled=True))
        bench.write(stream("cam"))
    for _ in range(30):
        bench.write(streamer("e", kind="KIND_EDGE"))
        bench.write(Record("streamer/e", None))
    roles = [change.role for change in bench.layout("cam").changes]
    assert roles == [ROLE_INGEST] * MAX_COUNTED_CHANGES + [ROLE_EDGE] * MAX_OTHER_CHANGES


@pytest.mark.parametrize("disabled_first", [False, True])
@pytest.mark.parametrize("removal", [deleted("cam"), Record("stream/cam", None)])
def test_a_removed_stream_leaves_no_record(removal, disabled_first):
    bench = Bench(streamer("a"), stream("cam"))
    bench.write(streamer("a", live={"cam": 900}))
    bench.write(stream("cam", disabled=disabled_first))
    bench.write(removal)
    assert list(bench.outputs) == ["checkpoint"]


def test_a_deleted_stream_keeps_its_layout_until_its_archive_is_gone():
    bench = Bench(streamer("a", archives=["cam"]), stream("cam", dvr={}))
    bench.write(deleted("cam"))
    assert bench.held() == {"cam a dvr_cleanup"}
    bench.write(streamer("a"))
    assert list(bench.outputs) == ["checkpoint"]


def test_an_input_older_than_the_layout_is_not_planned():
    first = [streamer("a"), checkpoint(1)]
    bench = Bench(first[0])
    bench.write(stream("cam"))
    bench.scheduler = Scheduler(_commit(bench.outputs.values()), startup_delay_seconds=3)
    assert bench.step(_commit(first)) is None
    assert "revision 1" in bench.scheduler.waits_for
    assert bench.step(_commit([stream("cam"), checkpoint(2)])).records == []
    assert bench.held() == {"cam a ingest"}


def test_the_layout_of_another_cluster_is_dropped():
    bench = Bench(streamer("a"), stream("cam"), stream("gone"))
    bench.write(streamer("a", live={"cam": 900}))
    bench.inputs = {record.key: record for record in (streamer("b"), stream("cam"), checkpoint(1, "two"))}
    assert bench.restart().revision == 1
    assert list(bench.outputs) == ["stream/cam", "checkpoint"]
    assert [change.streamer for change in bench.layout("cam").changes] == ["b"]


@pytest.mark.parametrize(
    "key", ["stream/cam", "streamer/a", "streamer/old", "streamer/d1", "streamer/d2", "streamer/e"]
)
@pytest.mark.parametrize("value", [GARBAGE, b"", stream("other").value])
def test_an_unreadable_record_moves_nothing_and_blocks_nothing_even_after_a_restart(key, value):
    bench = every_role()
    good, before = bench.inputs[key], bench.layout("cam")
    if key.startswith("streamer/") and value == stream("other").value:
        value = streamer("other").value
    assert not bench.write(Record(key, value)).layouts
    assert not bench.restart().layouts
    assert bench.scheduler.unreadable == 1
    bench.write(streamer("z", namespace="east"), stream("new", namespace="east"))
    assert "new z ingest" in bench.held()
    bench.write(good)
    assert (bench.layout("cam"), bench.scheduler.unreadable) == (before, 0)


def test_numbers_that_make_no_sense_move_nothing():
    bench = Bench(streamer("a"), streamer("b"), stream("cam"))
    nonsense = streamer("a", load={"cpu_percent": float("nan")}), stream("cam", bitrate_kbps=-1, disabled=True)
    assert not bench.write(*nonsense).layouts
    assert not bench.write(streamer("a", limits={"streams": -1})).layouts


def test_the_role_of_an_unreadable_edge_ends_with_the_ingest():
    bench = Bench(streamer("a"), streamer("e", kind="KIND_EDGE"), stream("cam"))
    bench.write(Record("streamer/e", GARBAGE))
    bench.restart()
    bench.write(deleted("cam"))
    assert list(bench.outputs) == ["checkpoint"]


def test_an_unreadable_layout_is_replaced():
    bench = Bench(streamer("a"), stream("cam"))
    bench.outputs = {**bench.outputs, "stream/cam": Record("stream/cam", GARBAGE)}
    bench.outputs = {"stream/x": Record("stream/x", GARBAGE), **bench.outputs}
    bench.restart()
    assert bench.held() == {"cam a ingest"}


def test_roles_count_towards_the_load_of_a_machine_that_measures_nothing():
    machine = streamer("a", limits={"network_kbps": 9000})
    bench = Bench(machine, *cams(2))
    bench.write(machine, stream("third"))
    assert bench.scheduler.planner.waiting() == {"third"}


def test_relief_is_not_repeated_when_the_same_load_is_read_again():
    bench = Bench(streamer("a"), *cams(5, cpu_percent=10))
    bench.now += 20
    busy = {"heard": bench.now - 1, "load": {"cpu_percent": 95}}
    bench.write(streamer("a", **busy), streamer("b"))
    assert bench.ingests_on("b") == 1
    assert not bench.write(streamer("a", labels=["new"], **busy)).layouts
    assert not bench.restart().layouts


def test_a_measured_bitrate_outlasts_a_move_and_a_restart():
    small = {"limits": {"network_kbps": 2000}}
    bench = Bench(streamer("a"), stream("cam"))
    bench.write(streamer("a", live={"cam": 1500}), streamer("b", **small))
    bench.write(streamer("a", "OFFLINE", live={}))
    assert bench.held() == {"cam b ingest"}
    assert not bench.write(streamer("c")).layouts
    assert bench.restart().records == []


def test_the_cost_of_processing_moves_nothing_and_outlasts_a_move_and_a_restart():
    def ingesting(name, **processing):
        entry = {"name": "cam", "role": "ROLE_INGEST", "state": "STREAM_STATE_LIVE", "processing": processing}
        return streamer(name, entries=[entry], load={"cpu_percent": 89.9})

    def cost():
        return bench.scheduler.planner.state.streams["cam"].settings.expected_cpu_percent

    bench = Bench(streamer("a"), stream("cam"))
    assert not bench.write(ingesting("a", remuxed=True, converted_audio_tracks=2), streamer("b")).layouts
    assert cost() == pytest.approx(0.1 + 0.3 + 2 * 0.5)
    bench.write(streamer("a", "OFFLINE", live={}))
    assert bench.restart().records == []
    assert (bench.held(), cost()) == ({"cam b ingest"}, pytest.approx(1.4))
    bench.write(stream("cam", cpu_percent=3))
    assert cost() == 3
    bench.write(stream("cam"), ingesting("b"))
    assert (cost(), "processing/cam" in bench.outputs) == (0.1, False)


def test_only_the_ingest_is_believed_about_a_bitrate():
    bench = Bench(streamer("a"), stream("cam"))
    bench.write(streamer("b", live={"cam": 1500}))
    assert "bitrate/cam" not in bench.outputs
    bench.write(Record("streamer/a", None))
    assert "bitrate/cam" in bench.outputs
    assert bench.restart().records == []


def offline_three(*records):
    return Bench(*(streamer(name, "OFFLINE", heard=LONG_AGO) for name in "abc"), *records)


def test_machines_that_come_online_together_share_the_waiting_streams():
    bench = offline_three(*cams(6))
    assert bench.write(streamer("a")) is None
    bench.now += 1
    assert bench.write(streamer("b")) is None
    assert bench.write(streamer("c")).revision == 4
    assert [bench.ingests_on(name) for name in "abc"] == [2, 2, 2]


def test_the_startup_delay_ends_three_seconds_after_the_first_arrival():
    bench = offline_three(streamer("d", "OFFLINE", heard=LONG_AGO), *cams(6))
    bench.write(streamer("a"))
    deadline = bench.now + 3
    bench.now += 2
    assert bench.write(streamer("b")) is None
    assert bench.scheduler.wake_time == deadline
    bench.now = deadline
    bench.write(streamer("c"))
    assert [bench.ingests_on(name) for name in "abcd"] == [2, 2, 2, 0]


def test_the_startup_delay_holds_streams_that_arrive_in_its_window_and_none_after():
    bench = offline_three()
    assert bench.write(streamer("a"))
    assert bench.write(stream("early")) is None
    bench.now += 3
    assert bench.step().layouts.keys() == {"early"}
    assert bench.write(stream("late")).layouts.keys() == {"late"}


@pytest.mark.parametrize(
    "other",
    [{"heard": LONG_AGO}, {"kind": "KIND_EDGE"}, {"approved": False}, {"cordoned": True}, {"namespace": "east"}],
)
def test_nobody_waits_for_a_machine_that_is_long_dead_or_would_take_nothing(other):
    bench = Bench(streamer("a", "OFFLINE"), streamer("b", "OFFLINE", **other), stream("cam"))
    assert bench.write(streamer("a")).layouts.keys() == {"cam"}


def test_a_failover_does_not_wait_for_the_machine_that_failed():
    bench = Bench(streamer("a"), streamer("b", "OFFLINE"), stream("cam"))
    outcome = bench.write(streamer("a", "OFFLINE"), streamer("b"), stream("new"))
    assert {change.cause for change in outcome.changes["cam"]} == {Cause.STREAMER_OFFLINE}


def test_a_watcher_that_falls_far_behind_is_owed_a_snapshot_and_no_backlog():
    bench, watch = Bench(streamer("a")), Watch("")
    list(watch.snapshot([], 1))
    outcome = bench.write(*cams(100))
    watch.add(outcome)
    watch.add(outcome)
    assert [len(chunk.layouts) for chunk in watch.difference(2)] == [100]
    for _ in range(200):
        watch.add(outcome)
    assert watch.needs_snapshot
    assert list(watch.difference(2)) == []
