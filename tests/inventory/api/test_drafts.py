"""A stream's draft is the same whether or not an earlier stream had most of its settings."""

import json
import random

import pytest

from headend.clusterfile import parse_cluster
from headend.inventory.storage.streams import STREAMS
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
            assert STREAMS.draft(given)[:2] == STREAMS.draft_update(given, Stream())[:2]


@pytest.mark.parametrize(
    "faults",
    [
        {"name": ""},
        {"name": "no name"},
        {"title": "\x00"},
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
