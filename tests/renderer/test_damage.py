"""Unreadable records, such as another program might write to the topics."""

import pytest

from headend.eventlog.log import Record
from headend.events.commits import Assembler, checkpoint_record
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from headend.renderer.pairing import Pairing
from tests.renderer.records import WEEK_OF_DVR, checkpoint, cluster, layout, merged, stream, streamer
from tests.renderer.test_entries import rendered

SETTINGS = merged(cluster(), stream("cam", dvr=WEEK_OF_DVR), streamer("a"), streamer("e"))
LAYOUTS = layout("cam", a="ingest", e="edge")


def configs(fleet):
    return {name: (fleet.config(name).entries, fleet.config(name).version) for name in "ae"}


@pytest.mark.parametrize("garbage", [b"\xff\xff", b"", b"\x78\x01"], ids=["no message", "empty", "another message"])
@pytest.mark.parametrize("reading", ["following", "behind", "replaying"])
def test_garbage_under_every_key_of_both_topics_changes_no_config(garbage, reading):
    pairing, fleet = Pairing(), rendered({}, {})
    topics = [
        (Assembler(CLUSTER_CHANGES), SETTINGS, pairing.add_settings),
        (Assembler(ASSIGNMENTS), LAYOUTS, pairing.add_layouts),
    ]
    for revision in (1, 2):
        for assembler, values, add in topics:
            written = values if revision == 1 else dict.fromkeys([*values, "", "stream/", "checkpoint"], garbage)
            assembler.add([*map(Record, written, written.values()), checkpoint_record(checkpoint(revision))])
            if revision == 2 or reading != "replaying":
                add(assembler.take())
        if revision == 2 or reading == "following":
            step = pairing.take("one", 0)
            rendered(step.settings, step.layouts, fleet, whole=step.whole)
    assert (step.revision, configs(fleet), fleet.secret_unreadable) == (2, configs(rendered(SETTINGS, LAYOUTS)), False)


def test_no_config_is_fit_to_send_until_the_clusters_secret_has_been_read():
    fleet = rendered(SETTINGS | {"cluster": b"\xff"}, LAYOUTS)
    assert fleet.secret_unreadable
    assert not rendered(cluster(), {}, fleet).secret_unreadable
    assert configs(fleet) == configs(rendered(SETTINGS, LAYOUTS))
