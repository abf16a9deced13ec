import json
import re
from dataclasses import fields
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from headend.clusterfile import parse_cluster, read_cluster
from headend.model.cluster import Cluster
from headend.model.layout import Assignment, Role
from headend.model.stream import Device, Dvr, Stream, Transcode
from headend.model.streamer import Connection, Kind, Limits, Status, Streamer

ROOT = Path(__file__).parents[2]
TWO_SITES = ROOT / "examples/two-sites.yaml"


def parse(text):
    return parse_cluster(text.encode())


def stream(body):
    return parse(f"streams: [{{{body}}}]").streams[0]


def test_only_a_name_is_required():
    assert parse("{streamers: [{name: a}], streams: [{name: cam}]}") == Cluster((Streamer("a"),), (Stream("cam"),))


def test_a_streamer_is_read_with_its_status():
    cluster = parse("""
        streamers:
          - name: a
            kind: Ｅｄｇｅ
            approved: NO
            cordoned: True
            limits: {streams: 0, network_kbps: 900_000, dvr_percent: 85%, cpu_percent: 70.5}
            status: {connection: Signal_Lost, gpus: 1, archives: [007], running: {1.10: INGEST}}
    """)
    limits = Limits(0, 900_000, 85, 70.5)
    assert cluster.streamers == (Streamer("a", Kind.EDGE, approved=False, cordoned=True, limits=limits),)
    status = Status(Connection.SIGNAL_LOST, gpus=1, archives=frozenset({"007"}), running={"1.10": Role.INGEST})
    assert cluster.statuses == {"a": status}


def test_text_stays_text():
    read = stream("name: 007, title: 2024-01-02, namespace: 1e3, labels: [no, 1.10, 0x1F, 12:30, null], play_token: 01")
    assert read == Stream("007", "2024-01-02", "1e3", ("no", "1.10", "0x1F", "12:30", "null"), play_token="01")
    assert stream("name: null").name == "null"


def test_text_stays_text_in_json():
    read = parse('{"streams": [{"name": 7, "labels": [1.10, true], "title": "\\ud83c\\udfa5"}]}').streams[0]
    assert read == Stream("7", "🎥", labels=("1.10", "true"))


@pytest.mark.parametrize(("typed", "value"), [("010", 10), ('"4000"', 4000), ("4000.0", 4000), ("4e3", 4000)])
def test_a_number_is_decimal_however_it_is_spelled(typed, value):
    bitrate = stream(f"name: a, bitrate_kbps: {typed}").bitrate_kbps
    assert (bitrate, type(bitrate)) == (value, int)


@pytest.mark.parametrize("empty", ["", "~", "null", '""'])
def test_an_empty_value_means_the_default(empty):
    optional = "".join(f"    {field.name}: {empty}\n" for field in fields(Stream)[1:])
    cluster = parse(f"streamers: {empty}\nstreams:\n  - name: cam\n{optional}")
    assert cluster == Cluster(streams=(Stream("cam"),))


def test_an_empty_mapping_switches_a_feature_on():
    assert stream("name: a, dvr: {}, transcode: {}") == Stream("a", transcode=Transcode(), dvr=Dvr())
    assert stream("name: a, dvr: {retention: 36h}, transcode: {device: GPU}") == Stream(
        "a", transcode=Transcode(Device.GPU), dvr=Dvr(timedelta(hours=36))
    )


def test_running_nothing_differs_from_not_saying():
    statuses = parse("streamers: [{name: a, status: {running: {}}}, {name: b, status: {running: }}]").statuses
    assert (statuses["a"].running, statuses["b"].running) == ({}, None)


def test_a_password_keeps_its_punctuation():
    source = "rtsp://admin:pa$$ 'w\"ord${X}@cam/a?b=1"
    assert parse(f"streams:\n- name: a\n  sources:\n  - {source}\n").streams[0].sources == (source,)


def test_an_assignment_may_name_what_no_longer_exists():
    cluster = parse("assignments: [{stream: gone, streamer: lost, role: Ingest}]")
    assert cluster.assignments == (Assignment("gone", "lost", Role.INGEST),)


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    cluster = parse("""
        x-first: &first {priority: 1, labels: &labels [a]}
        x-second: &second {priority: 2, title: Two, namespace: east, dvr: {}}
        streams:
          - {namespace: west, <<: [*first, *second], name: one, dvr: }
          - {name: two, labels: *labels}
    """)
    assert cluster.streams == (Stream("one", "Two", "west", ("a",), priority=1), Stream("two", labels=("a",)))


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.encode("utf-8-sig"), id="bom"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(lambda text: text.encode("utf-16"), id="utf-16"),
        pytest.param(lambda text: f"---\n{text}---\n".encode(), id="document-marks"),
        pytest.param(lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(), id="json-tabs"),
        pytest.param(lambda text: json.dumps(yaml.safe_load(text)).encode("utf-16"), id="json-utf-16"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(save):
    assert parse_cluster(save(TWO_SITES.read_text(encoding="utf-8"))) == read_cluster(TWO_SITES)


def test_the_minimal_example_is_the_same_in_both_formats():
    assert read_cluster(ROOT / "examples/minimal.yaml") == read_cluster(ROOT / "examples/minimal.json")


def test_the_manuals_examples_are_valid_and_it_names_every_field():
    manual = (ROOT / "docs/cluster-file.md").read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert examples
    assert all(parse(example).streams for example in examples)
    names = {field.name for value in (Stream, Transcode, Dvr, Streamer, Limits, Status) for field in fields(value)}
    names.remove("has_address")  # only a running agent reports it
    assert {name for name in names if not re.search(rf"[`.]{name}[`.]", manual)} == set()
