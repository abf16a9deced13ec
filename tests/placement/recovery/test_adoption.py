"""The topic of assignments is lost, and nothing moves."""

import pytest

from headend.eventlog.log import Record
from tests.placement.moves.test_handovers import DVR, FULL, moves, running
from tests.placement.records import NOW, stream, streamer
from tests.placement.scheduler.test_scheduler import GARBAGE, Bench


def lose_topic(bench):
    bench.outputs = {}
    return bench.restart()


def test_every_role_is_adopted_where_it_runs_on_online_frozen_and_offline_machines():
    bench = Bench(
        streamer("idle"),
        streamer("d0", **DVR),
        running("x", connection="SIGNAL_LOST"),
        running("y", "dvr_record", state="FAILING", **DVR),
        running("z", "dvr_backup", cordoned=True, **DVR),
        streamer("old", "SIGNAL_LOST", archives=["cam", "orphan"], private_url="rtsp://old:8554"),
        streamer("e", kind="KIND_EDGE"),
        streamer("far", "OFFLINE", namespace="far", live={"lone": 900, "deleted": 900}),
        stream("cam", dvr={"backups": 1}),
        stream("lone", namespace="far"),
    )
    outcome = lose_topic(bench)
    assert bench.held() == {
        *("cam x ingest", "cam y dvr_record", "cam z dvr_backup", "cam old dvr_parts", "cam e edge"),
        *("orphan old dvr_cleanup", "lone far ingest"),
    }
    assert [change.streamer for own in outcome.changes.values() for change in own] == ["e"]
    assert bench.restart().records == []


@pytest.mark.parametrize(
    "claims",
    [
        pytest.param([running("a", connection="OFFLINE"), running("b", state="STARTING")], id="failed over"),
        pytest.param([running("a", connection="SIGNAL_LOST"), running("b")], id="frozen"),
        pytest.param([running("a", state="FAILING"), running("b")], id="one is live"),
        pytest.param([running("a", **FULL), running("b")], id="one is over its limit"),
        pytest.param([running("a", labels=["required_x"]), running("b")], id="one does not fit"),
        pytest.param([running("a"), running("b"), running("e", "edge", ingest="b", kind="KIND_EDGE")], id="pulled"),
        pytest.param(
            [running("a", connection="SIGNAL_LOST", heard=NOW - 5), running("b", connection="SIGNAL_LOST")], id="later"
        ),
    ],
)
def test_of_two_ingests_the_one_that_matters_is_kept(claims):
    bench = Bench(streamer("0"), *claims, stream("cam"))
    assert lose_topic(bench).changes == {}
    assert {held for held in bench.held() if "ingest" in held} == {"cam b ingest"}


def test_a_handover_that_had_not_turned_begins_again():
    recorder = running("d", "dvr_record", ingest="a", **DVR)
    bench = Bench(running("a", **FULL), running("b", state="STARTING"), recorder, stream("cam", dvr={}))
    lose_topic(bench)
    assert moves(bench) == ["ingest a>b"]


def test_an_unreadable_layout_is_adopted_and_the_others_stand_whatever_is_reported():
    bench = Bench(streamer("z"), stream("cam"), stream("other"))
    bench.write(streamer("z", live={"cam": 900}), streamer("a", live={"other": 900}), streamer("0"))
    bench.outputs["stream/cam"] = Record("stream/cam", GARBAGE)
    assert list(bench.restart().layouts) == ["cam"]
    assert bench.held() == {"cam z ingest", "other z ingest"}
