import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.clusterfile import ClusterFileError, parse_cluster, read_cluster
from headend.model import bounds


def problems(text, name="f.yaml"):
    with pytest.raises(ClusterFileError) as caught:
        parse_cluster(text if isinstance(text, bytes) else text.encode(), name)
    return str(caught.value)


def test_every_problem_is_named_by_line_column_and_field():
    text = """\
streamers:
  - name: a
    kind: egde
streams:
  - name: cam
    lables: [x]
    dvr:
      retention: 7
      backups: -1
  - name: cam
    sources: [publish://, ftp://h]
  - title: No name
"""
    assert problems(text).splitlines() == [
        "f.yaml:3:5: streamers[0].kind: 'egde' is not one of streamer, dvr, edge; did you mean 'edge'?",
        "f.yaml:6:5: streams[0].lables: unknown field; did you mean 'labels'?",
        "f.yaml:8:7: streams[0].dvr.retention: 7 is ambiguous without a unit: write 7s, 7m, 7h or 7d",
        "f.yaml:9:7: streams[0].dvr.backups: must be from 0 to 100, not -1",
        "f.yaml:10:5: streams[1].name: duplicate name 'cam'; the first is streams[0], on line 5",
        "f.yaml:11:27: streams[1].sources[1]: must be publish:// or a URL that starts with"
        " rtsp://, rtsps://, rtmp://, rtmps://, srt://, http://, https://, udp:// or rtp://",
        "f.yaml:12:5: streams[2].name: is required",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "f.yaml: is empty"),
        ("# nothing\n---\n", "f.yaml: is empty"),
        ("- name: a", "f.yaml:1:1: a cluster file must be a mapping"),
        ("stream: []", "f.yaml:1:1: stream: unknown field; did you mean 'streams'?"),
        ("streams: []\nstreams: []", "f.yaml:2:1: duplicate key 'streams'"),
        ("streams: [{name: a, name: b}]", "f.yaml:1:21: streams[0]: duplicate key 'name'"),
        ("streams: []\n---\nstreamers: []", "f.yaml:3:1: a second document"),
        ("streams:\n\t- name: a", "f.yaml:2:1: not valid YAML: indent with spaces"),
        ("```yaml\nstreams: []\n```", "Markdown fence"),
        ("streams:\n  - name:\xa0a\n    title: b", "f.yaml:2:10: not valid YAML: this is a no-break space"),
        ("streams:\n  - name: é\0", "f.yaml:2:12: not valid YAML: control characters"),
        ("streams:\n- title: é".encode("cp1252"), "f.yaml:2:10: is not UTF-8"),
        ("streams: {cam: {}}", "streams: must be a list, not a mapping"),
        ("streams: [cam]", "streams[0]: must be a mapping"),
        ("streams: [{name: a, labels: x}]", "labels: must be a list"),
        ("streams: [{name: a, labels: [x y]}]", "labels[0]: 'x y' must be one word"),
        ("streams: [{name: a, dvr: true}]", "dvr: must be a mapping with fields such as retention"),
        ("streams: [{name: a, disabled: maybe}]", "must be true or false"),
        ("streams: [{name: a, priority: 1.5}]", "must be a whole number"),
        ("streams: [{name: a, priority: 1e999}]", "out of range"),
        ("streams: [{name: a, bitrate_kbps: 4.000}]", "ambiguous: write 4 or 4000"),
        ("streams: [{name: a, bitrate_kbps: '4,000'}]", "write no commas"),
        ("streams: [{name: a, cpu_percent: .nan}]", "must be a plain number"),
        ("streams: [{<<: 3}]", "'<<' takes a mapping"),
        ("streams: &a [*a]", "no anchor of this name"),
        ("x-a: &a {priority: high}\nstreams: [{<<: *a, name: a}]", "f.yaml:1:10: streams[0].priority"),
        ("streamers: [{name: a, status: {cpu_percent: 101}}]", "f.yaml:1:32: streamers[0].status.cpu_percent"),
        ("streamers: [{name: a, status: {running: {c: boss}}}]", "status.running.c: 'boss' is not one of"),
        ("assignments: [{stream: c, role: edge}]", "assignments[0].streamer: is required"),
        ("assignments: [&a {stream: c, streamer: a, role: edge}, *a]", "assignments[1]: duplicate"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, expected):
    assert expected in problems(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{\n\t"streams": [\n\t\t{"title": "\\ud83c\\udfa5", "nmae": "a"}]}', "f.json:3:29: streams[0].nmae: unknown"),
        ('{"streams": [{"name": "a",\n"name": "b"}]}', "f.json:2:1: streams[0]: duplicate key 'name'"),
        ('{"streams": [{"name": "a", "title": "\\ud800"}]}', "f.json:1:28: streams[0].title: must not hold"),
        ('{"streams": [{"name": "a", "cpu_percent": NaN}]}', "must be a plain number"),
        ('{"streams": [],}', "a comma must not follow the last entry"),
        ('{// all\n"streams": []}', "f.json:1:2: not valid JSON: JSON has no comments"),
        ('{"streams": [', "f.json:1:14: not valid JSON"),
    ],
)
def test_a_bad_json_file_is_refused_with_its_place(text, expected):
    assert expected in problems(text, "f.json")


@pytest.mark.parametrize(
    "body",
    [
        "sources: rtsp://u:hunter2@h",
        "sources: [rtsp://u:a,hunter2@h]",
        "sources: [rtsp://u:hunter2: x@h]",
        "sources: ['rtsp://u:hunter2@h]",
        "sources: [{rtsp://u:hunter2@h: !x }]",
        "rtsp://u:hunter2@h",
        "publish_key: a,hunter2",
        "publish_key: !hunter2 ",
        "publish_key: &hunter2 ",
        "publish_key: *hunter2 ",
        "publish_key: {hunter2}",
        "publish_key: @hunter2",
    ],
)
def test_a_mistyped_secret_is_refused_and_never_repeated(body):
    message = problems(f"streams: [{{name: a, {body}}}]")
    assert message.startswith("f.yaml:")
    assert "hunter2" not in message


def test_reporting_stops_at_the_limit():
    lines = problems("streams:\n" + "- {name: all}\n" * 500).splitlines()
    assert len(lines) == bounds.MAX_REPORTED_VIOLATIONS + 1
    assert lines[-1] == "f.yaml: stopped after 20 problems; there may be more"


@pytest.mark.parametrize(("name", "opener"), [("f.yaml", "["), ("f.json", "["), ("f.yaml", "- ")])
def test_deep_nesting_is_refused(name, opener):
    assert "limit of 32 levels" in problems(opener * 200_000, name)


def test_an_alias_bomb_is_refused():
    levels = [f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(30)]
    assert "aliases expand" in problems("\n".join(["x-0: &a0 x", *levels]))


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "MAX_FILE_BYTES", 2**20)
    (tmp_path / "big.yaml").write_text("{}" + " " * 2**20)
    with pytest.raises(ClusterFileError, match="larger than the limit of 1 MiB"):
        read_cluster(tmp_path / "big.yaml")


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in tmp_path / "absent.yaml", tmp_path:
        with pytest.raises(ClusterFileError, match=f"{path.name}: cannot be read"):
            read_cluster(path)


PIECES = (
    *("streams: ", "streamers: ", "assignments: ", "name: ", "labels: ", "dvr: ", "status: ", "running: ", "<<: "),
    *("[", "]", "{", "}", ", ", "- ", "\n", "\n  ", "? ", "&a ", "*a ", "a", "1", "~", '"', '"\\ud800"', "\t", "---"),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(["", "streams: [{", "streamers:\n- "]), st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_gives_a_cluster_or_a_printable_problem(start, pieces):
    text = start + "".join(pieces)
    try:
        outcome = repr(parse_cluster(text.encode(), "f.yaml"))
    except ClusterFileError as error:
        outcome = str(error)
    assert outcome.encode().startswith((b"Cluster(", b"f.yaml:"))
