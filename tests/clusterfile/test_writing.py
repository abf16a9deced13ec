"""Settings written as a file, and edited as text."""

import random
from datetime import timedelta

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from headend.clusterfile import parse_cluster, read_cluster
from headend.clusterfile.editing import changed_fields, edited, parse_settings, patched
from headend.clusterfile.writing import as_yaml_text, cluster_json, cluster_yaml
from headend.model.cluster import Cluster
from headend.model.errors import InvalidError
from headend.model.stream import Dvr, Stream, Transcode
from headend.model.streamer import Limits, Streamer
from tests.support.programs import ROOT

CAM = Stream("cam", "Gate", labels=("a",), sources=("rtsp://u:hunter2@h/1",), dvr=Dvr(timedelta(days=30), 1))


def assert_reads_back(cluster):
    for text in (cluster_yaml(cluster), cluster_yaml(cluster, defaults=True), cluster_json(cluster)):
        read = parse_cluster(text.encode())
        assert (list(read.streamers), list(read.streams)) == (list(cluster.streamers), list(cluster.streams)), text


def test_the_example_and_an_empty_cluster_read_back_as_they_were():
    assert_reads_back(read_cluster(ROOT / "examples/two-sites.yaml"))
    assert_reads_back(Cluster())


def test_zeros_fractions_and_switches_with_only_defaults_read_back():
    streamer = Streamer("007", approved=False, draining=True, limits=Limits(0, None, 0.00001, 33.3))
    stream = Stream("1e3", transcode=Transcode(), dvr=Dvr(timedelta(hours=1, milliseconds=5)), cpu_percent=0)
    assert_reads_back(Cluster([streamer], [stream, Stream("null", labels=("no", "null", "~", "<<"), dvr=Dvr())]))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.text(st.characters(exclude_categories=("Cc", "Cs")) | st.sampled_from(" \n\t\r'\"#:-~\u2028\ufeff")))
@example("null")
@example("~")
@example(" ")
def test_any_title_reads_back(title):
    assert_reads_back(Cluster(streams=[Stream("cam", title)]))


LOOKALIKES = st.sampled_from(
    ["", "no", "007", "1e3", "1.5", "1:30", "2001-01-01", "~", "<<", "=", "- a", "a: b", "a\nb"]
)
SCALARS = LOOKALIKES | st.text(st.characters(exclude_categories=["Cs"])) | st.none() | st.booleans() | st.integers()
KEYS = st.sampled_from(["name", "on", "url"])
TREES = st.recursive(SCALARS | st.floats(0.00001, 1e20), lambda some: st.lists(some) | st.dictionaries(KEYS, some))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(KEYS, TREES))
def test_yaml_is_written_as_the_library_writes_it(document):
    options = {"sort_keys": False, "allow_unicode": True, "width": 2**30}
    assert as_yaml_text(document) == yaml.dump(document, Dumper=yaml.CSafeDumper, **options)


def test_an_edit_of_some_fields_gives_what_reading_the_whole_stream_again_gives():
    def result(change, *arguments):
        try:
            return change(*arguments)
        except InvalidError as error:
            return sorted(error.violations)

    values = {
        "title": ["", "x", "a\0"],
        "priority": ["", "3", "x"],
        "labels": [(), ("b", "b"), ("a b",)],
        "sources": [(), (" RTSP://h/2",), ("ftp://h",)],
        "cpu_percent": ["", "2.5%", "101"],
        "channel.id": ["", " id "],
        "dvr.backups": ["2", "-1"],
        "titel": ["x"],
    }
    rng, streams = random.Random(0), [CAM, *read_cluster(ROOT / "examples/two-sites.yaml").streams]
    for _ in range(300):
        stream, given = rng.choice(streams), {path: rng.choice(values[path]) for path in rng.sample(list(values), 3)}
        patch = {}
        for path, value in given.items():
            group, _, field = path.partition(".")
            patch[group] = {field: value} if field else value
        assert result(edited, stream, given) == result(patched, stream, patch)


@pytest.mark.parametrize(
    ("assignments", "field", "value"),
    [
        (["dvr.retention=36h"], "dvr", Dvr(timedelta(hours=36), 1)),
        (["dvr.backups="], "dvr", Dvr(timedelta(days=30))),
        (["dvr=off"], "dvr", None),
        (["transcode=on"], "transcode", Transcode()),
        (["transcode.height=720", "dvr=on"], "transcode", Transcode(height=720)),
        (["labels=x, y", "labels=z"], "labels", ("x", "y", "z")),
        (["labels="], "labels", ()),
        (["sources=rtsp://h/a,b=c", "sources=publish://"], "sources", ("rtsp://h/a,b=c", "publish://")),
        (["title=null"], "title", "null"),
        (["title="], "title", ""),
        (["disabled=Yes"], "disabled", True),
    ],
)
def test_an_edit_changes_the_field_that_it_names_and_no_other(assignments, field, value):
    after = edited(CAM, parse_settings(assignments))
    assert (changed_fields(CAM, after), getattr(after, field)) == ([field], value)


def test_a_stream_limit_of_0_is_not_the_same_as_none():
    emptied = edited(Streamer("a"), parse_settings(["limits.streams=0"]))
    assert (emptied.limits.streams, edited(emptied, parse_settings(["limits.streams="]))) == (0, Streamer("a"))


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["lables=x"], "lables: unknown field; did you mean 'labels'?"),
        (["lables="], "lables: unknown field"),
        (["dvr.retension="], "dvr.retension: unknown field"),
        (["dvr.retention=30"], "dvr.retention: "),
        (["dvr=30d"], "dvr: must be on or off"),
        (["dvr=off", "dvr.backups=1"], "dvr.backups: cannot be set while dvr is switched off"),
        (["name=other"], "name: cannot be set"),
        (["rtsp://u:hunter2@h"], "must be FIELD=VALUE"),
        (["sources=ftp://u:hunter2@h"], "sources[0]: must be"),
    ],
)
def test_a_bad_edit_names_its_field_and_no_password(assignments, message):
    with pytest.raises(InvalidError) as caught:
        edited(CAM, parse_settings(assignments))
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)
