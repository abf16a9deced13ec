"""`transcode.renditions`, from the cluster file to placement and the configs."""

import pytest

from headend.clusterfile import parse_cluster
from headend.clusterfile.editing import edited, patched
from headend.model.cluster import Cluster
from headend.model.errors import InvalidError
from headend.model.layout import Role
from headend.model.stream import Rendition, Stream, Transcode
from headend.placement.planner.rules.demands import CPU_UNITS_PER_PERCENT, StreamState
from headend.wire.streams import checked_stream, stream_to_proto
from tests.clusterfile.test_writing import assert_reads_back
from tests.renderer.records import endpoints, layout, merged, stream, streamer
from tests.renderer.test_entries import cam, rendered

LADDER = [{"height": 720, "video_kbps": 2500}, {"height": 360, "video_kbps": 700}]
TV = Stream("tv", transcode=Transcode(renditions=(Rendition(720, 2500), Rendition(360, 700))))


def test_renditions_are_read_written_sent_and_set_as_text():
    assert parse_cluster(f"streams: [{{name: tv, transcode: {{renditions: {LADDER}}}}}]".encode()).streams == (TV,)
    assert_reads_back(Cluster(streams=(TV,)))
    assert checked_stream(stream_to_proto(TV)) == TV
    assert edited(Stream("tv"), {"transcode.renditions": "720p:2500, 360:700"}) == TV
    assert edited(TV, {"title": "TV"}).transcode == TV.transcode
    assert edited(TV, {"transcode.renditions": ""}).transcode == Transcode()


@pytest.mark.parametrize(
    ("setting", "value", "field", "message"),
    [
        ("renditions", "720", "renditions", "such as 720:2500"),
        ("renditions", "720:0", "renditions[0].video_kbps", "from 1 to 100000"),
        ("renditions", "720:900,720:900", "renditions[1]", "the same as an earlier"),
        ("renditions", ",".join(f"{n}00:500" for n in range(1, 8)), "renditions", "the limit is 6"),
        ("renditions", ({"height": "720"},), "renditions[0].video_kbps", "is required"),
        ("height", "480", "height", "together with renditions"),
    ],
)
def test_a_bad_rendition_is_refused_with_its_cause(setting, value, field, message):
    with pytest.raises(InvalidError) as refused:
        patched(TV, {"transcode": {setting: value}})
    [violation] = refused.value.violations
    assert violation.field == f"transcode.{field}"
    assert message in violation.message


def test_an_ingest_costs_the_cpu_and_the_traffic_of_every_rendition():
    def cost(settings):
        kbps, cpu = StreamState(settings, {}, (), ()).cost(Role.INGEST)
        return kbps, cpu / CPU_UNITS_PER_PERCENT

    assert cost(Stream("tv", transcode=Transcode())) == (4000, 10)
    assert cost(TV) == (4000 + 2500 + 700, 20)


def test_an_agent_without_renditions_is_told_the_first_and_an_edge_where_they_are():
    machines = streamer("a", told={"endpoints": endpoints("reported")}), streamer("e")
    fleet = rendered(
        merged(stream("cam", transcode={"renditions": LADDER}), *machines), layout("cam", a="ingest", e="edge")
    )
    transcode = cam(fleet, "a").transcode
    assert (transcode.height, transcode.video_kbps, len(transcode.renditions)) == (720, 2500, 2)
    assert cam(fleet, "e").ingest.hls_url == "http://a.test:2"
