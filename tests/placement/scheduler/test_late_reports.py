"""A streamer that was cut off and replaced comes back, and still says that it is the ingest."""

from headend.renderer.locating import live_streamers, locate_encoder
from headend.v1.events_pb2 import ClusterRecord
from tests.placement.moves.test_handovers import DVR, moves, running, wait
from tests.placement.records import stream, streamer
from tests.placement.scheduler.test_scheduler import Bench
from tests.renderer.test_entries import cam, rendered


def shown(bench):
    settings, layouts = ({key: r.value for key, r in topic.items()} for topic in (bench.inputs, bench.outputs))
    fleet = rendered(settings | {"cluster": ClusterRecord(secret=b"secret").SerializeToString()}, layouts)
    found = fleet.stream("cam")
    return {
        "ingests": [name for name in "ab" if cam(fleet, name)],
        "pulled from": {cam(fleet, name).ingest.streamer for name in "de"},
        "located": {*live_streamers(*found), locate_encoder(*found).streamer},
        "bitrate": bench.outputs["bitrate/cam"].value,
        "handovers": moves(bench),
    }


def test_late_reports_of_a_replaced_streamer_turn_nobody_back_to_it():
    bench = Bench(streamer("a"), streamer("d", **DVR), streamer("e", kind="KIND_EDGE"), stream("cam", dvr={}))
    bench.write(streamer("a", live={"cam": 1000}), streamer("b"))
    bench.write(streamer("a", "OFFLINE", live={"cam": 1000}))
    bench.write(streamer("b", live={"cam": 2000}))
    replaced, layout = shown(bench), bench.layout("cam")
    assert (replaced["ingests"], replaced["pulled from"], replaced["located"]) == (["b"], {"b"}, {"b"})
    for late in (
        streamer("a", live={"cam": 9000}),
        running("d", "dvr_record", ingest="a", **DVR),
        running("b", state="FAILING"),
        streamer("a", "SIGNAL_LOST", live={"cam": 9000}),
        streamer("a", live={"cam": 8000}),
    ):
        bench.write(late)
        wait(bench, 60)
        bench.restart()
        assert (shown(bench), bench.layout("cam")) == (replaced, layout)
