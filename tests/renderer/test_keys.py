import re

from tests.renderer.records import WEEK_OF_DVR, cluster, layout, merged, stream, streamer
from tests.renderer.test_entries import cam, rendered

KEYS = ("peer_key", "archive_key", "publish_key")
ROLES = {"a": "ingest", "d": "dvr_record", "e": "edge", "p": "dvr_parts", "x": "dvr_cleanup"}


def pushed(secret=b"one", **settings):
    records = stream("cam", sources=["publish://"], dvr=WEEK_OF_DVR, **settings) | streamer("d", kind="KIND_DVR")
    return rendered(records | cluster(secret), layout("cam", **ROLES))


def keys(fleet, holder):
    return {name: key for name in KEYS if (key := getattr(cam(fleet, holder), name))}


def test_each_role_gets_only_the_keys_that_it_needs_and_both_ends_get_the_same():
    fleet = pushed()
    peer, publish = keys(fleet, "a").values()
    archive = cam(fleet, "p").archive_key
    assert {holder: keys(fleet, holder) for holder in ROLES} == {
        "a": {"peer_key": peer, "publish_key": publish},
        "d": {"peer_key": peer, "archive_key": archive},
        "e": {"peer_key": peer, "archive_key": archive},
        "p": {"archive_key": archive},
        "x": {},
    }
    assert len({peer, publish, archive}) == 3
    assert all(re.fullmatch(r"[\w-]{24}", key, re.ASCII) for key in (peer, publish, archive))


def test_keys_differ_between_streams_and_clusters_and_without_a_secret_there_are_none():
    assert keys(pushed(), "a") == keys(pushed(), "a")
    assert not set(keys(pushed(), "a").values()) & set(keys(pushed(b"two"), "a").values())
    assert keys(pushed(b""), "a") == {}
    fleet = rendered(stream("other"), layout("other", b="ingest"), pushed())
    assert cam(fleet, "a").peer_key.encode() not in fleet.config("b").entries["other"]


def test_a_streams_own_publish_key_is_used_and_a_pulled_stream_has_none():
    assert cam(pushed(publish_key="mine"), "a").publish_key == "mine"
    assert not cam(rendered(stream("cam", publish_key="mine") | cluster(), layout("cam", a="ingest")), "a").publish_key


def test_an_edge_that_comes_leaves_the_ingests_entry_alone():
    fleet = rendered(stream("cam") | cluster(), layout("cam", a="ingest"))
    assert list(rendered({}, layout("cam", a="ingest", e="edge"), fleet).changed) == ["e"]


def test_a_version_cannot_be_worked_out_from_the_config_without_the_secret():
    one, two = (
        rendered(merged(stream("cam", stopped=1), cluster(secret)), layout("cam", x="dvr_cleanup")).config("x")
        for secret in (b"one", b"two")
    )
    assert one.entries == two.entries
    assert one.version != two.version


def test_a_derived_key_never_changes_between_releases_because_encoders_are_set_up_with_it():
    assert cam(pushed(), "a").publish_key == "0oaSvafwhF1jqjVv4QUGcp8e"


def test_a_stream_from_release_1_keeps_the_keys_that_it_was_given():
    config = cam(pushed(), "e")
    assert (config.peer_key, config.archive_key) == ("h1ymaphdQgA_7jEvX2XhBsOk", "eh7V9T549XWobAu3hDO-Evjv")
    assert cam(pushed(), "a").publish_key == "0oaSvafwhF1jqjVv4QUGcp8e"
    assert config.link_keys[0].hex() == "03ff1842cfafafc7bec2736036675144c2bb3d820d18c67cb5a89df1fdd517dec1"
