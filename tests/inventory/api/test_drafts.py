"""A stream's draft is the same whether or not an earlier stream had most of its settings."""

import json
import random
import re

import pytest

from headend.clusterfile import parse_cluster
from headend.inventory.storage import stream_drafts
from headend.inventory.storage.stream_drafts import whole_draft
from headend.inventory.storage.streams import STREAMS
from headend.model import urls
from headend.model.errors import InvalidError
from headend.v1.stream_pb2 import Stream
from headend.wire.streams import checked_stream, stream_to_apply
from tests.support import clusters


@pytest.mark.parametrize("seed", range(20))
def test_a_draft_has_the_columns_of_the_checked_stream(seed):
    rng = random.Random(seed)
    cluster = clusters.small(rng)
    clusters.scatter_choices(rng, cluster)
    for stream in parse_cluster(json.dumps(cluster).encode(), "cluster.json").streams:
        for name, title, sources in (("a", "", []), ("b/c", "Zürich", [" RTSP://cam/1", "publish://"]), ("d", "", [])):
            given = stream_to_apply(stream)
            given.name, given.title, given.sources[:] = name, title, sources
            given.play_token, given.publish_key = rng.choice(("", "play")), rng.choice(("", "push"))
            given.bitrate_kbps, given.channel.id = rng.choice((0, 1, 4000, 2**31 - 1)), rng.choice(("", " id "))
            given.source_options.user_agent = rng.choice(("", "agent" * 200))
            for field in rng.sample(["bitrate_kbps", "private", "standby", "preemption", "channel", "labels"], 2):
                given.ClearField(field)
            sent = given.SerializeToString()
            assert STREAMS.draft(given) == whole_draft(given)
            assert given.SerializeToString() == sent


def test_streams_that_differ_only_in_their_own_settings_are_checked_whole_once(monkeypatch):
    checked = []
    monkeypatch.setattr(stream_drafts, "checked_stream", lambda given: checked.append(1) or checked_stream(given))
    for n in range(1, 50):
        own = {"title": f"{n}", "sources": [f"srt://a:{n}"], "bitrate_kbps": n, "play_token": f"{n}"}
        STREAMS.draft(Stream(name=f"cam-{n}", labels=["only-in-this-test"], **own))
    assert len(checked) == 1


def test_a_source_of_the_plain_form_passes_the_full_checks_unchanged(monkeypatch):
    rng, is_plain = random.Random(19), urls._PLAIN_SOURCE.fullmatch
    monkeypatch.setattr(urls, "_PLAIN_SOURCE", re.compile("(?!)"))
    pieces = [*"@@::///??#*,; .%=&[]é\n", "***", "admin", "cam.example", "10.0.0.1", ":0", ":554", ":65536", "rtsp://"]
    starts = ("rtsp://", "https://", "rtmps://u:p@", "RTSP://", "udp://", "srt://", "http://admin", "rtsp://cam")
    made = [rng.choice(starts) + "".join(rng.choices(pieces, k=rng.randrange(7))) for _ in range(30_000)]
    plain = list(filter(is_plain, made))
    assert len(plain) > 1_000
    assert [urls.valid_new_source(url) for url in plain] == plain


@pytest.mark.parametrize(
    "faults",
    [
        {"name": ""},
        {"name": "no name"},
        {"title": "\x00"},
        {"play_token": "***", "publish_key": "a\nb"},
        {"bitrate_kbps": -1},
        {"labels": ["two words"], "cpu_percent": 101},
        {"sources": ["rtsp://cam/" + "a" * 4_096]},
        {"sources": ["ftp://cam"]},
        {"sources": ["rtsp://admin:12/pass@10.0.0.1/live"]},
        {"sources": ["rtsp://cam"] * 1_000},
        {"sources": ["ftp://cam"], "bitrate_kbps": -1, "name": "no name"},
    ],
)
def test_every_fault_is_listed_after_a_good_stream_with_the_same_settings(faults):
    STREAMS.draft(Stream(name="good"))
    given = Stream(**{"name": "cam", **faults})
    with pytest.raises(InvalidError) as drafted:
        STREAMS.draft(given)
    with pytest.raises(InvalidError) as checked:
        checked_stream(given)
    assert drafted.value.violations == checked.value.violations
    assert len(drafted.value.violations) == len(faults)
