import math
import pickle
from datetime import timedelta

import pytest

from headend.model import bounds
from headend.model.errors import InvalidError
from headend.model.stream import Dvr, Stream, Transcode
from headend.model.streamer import Limits, Status, Streamer
from headend.model.urls import redacted_source
from headend.model.validation import valid_status, valid_stream, valid_streamer


def refusal(valid, value):
    with pytest.raises(InvalidError) as caught:
        valid(value)
    return caught.value


def fields(valid, value):
    return [violation.field for violation in refusal(valid, value).violations]


@pytest.mark.parametrize("name", ["cam", "007", "a/b.c/d-e_f", "all/cams", "x" * 200])
def test_a_good_stream_name_is_kept(name):
    assert valid_stream(Stream(name)).name == name


@pytest.mark.parametrize(
    "name", ["", "all", "all_others", "x" * 201, "a//b", "/a", "a/", "a/../b", "~a", "a b", "cam\n", "кам", "٣", "a\0"]
)
def test_a_bad_stream_name_is_refused(name):
    assert fields(valid_stream, Stream(name)) == ["name"]


def test_a_streamer_name_is_one_segment():
    assert fields(valid_streamer, Streamer("a/b")) == ["name"]


@pytest.mark.parametrize("word", ["東京", "Москва", "दिल्ली", "می\u200cشود", "1.10", "zone=a", "required_gpu"])
def test_a_word_may_be_in_any_script(word):
    stream = valid_stream(Stream("cam", namespace=word, labels=(word,)))
    assert (stream.namespace, stream.labels) == (word, (word,))


def test_words_are_composed_and_repeated_labels_dropped():
    words = {"namespace": "Zu\u0308rich", "labels": ("cafe\u0301", "b", "caf\xe9")}
    for value in valid_stream(Stream("a", **words)), valid_streamer(Streamer("a", **words)):
        assert (value.namespace, value.labels) == ("Z\xfcrich", ("caf\xe9", "b"))


@pytest.mark.parametrize("label", ["", "a b", "a,b", "a\xa0", "a\u200b", "\0", "\ud800", "required_", "x" * 201])
def test_a_bad_label_is_refused_by_its_index(label):
    assert fields(valid_stream, Stream("cam", labels=("good", label))) == ["labels[1]"]


@pytest.mark.parametrize(
    "source",
    [
        "publish://",
        "rtsp://admin:pa$$ \"w'or@d@cam.example.com:554/Streaming/101?x=1",
        "rtsps://[::1]:322/a",
        "rtmp://example.com/app#key",
        "rtmps://example.com",
        "srt://example.com:9000?streamid=#!::r=cam",
        "http://example.com/a.m3u8?from=http://example.com/b",
        "https://пример.example.com/a.m3u8",
        "udp://@239.0.0.1:1234",
        "udp://:1234",
    ],
)
def test_a_good_source_is_kept_exactly(source):
    assert valid_stream(Stream("cam", sources=(source,))).sources == (source,)


def test_a_source_loses_surrounding_space_and_capitals_in_its_scheme():
    assert valid_stream(Stream("cam", sources=(" RTSP://Host/Path\n",))).sources == ("rtsp://Host/Path",)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("file:///hunter2", "starts with rtsp://"),
        ("admin:hunter2@host/a", "starts with rtsp://"),
        ("rtsp://admin:hunter2/x@host", "%2F"),
        ("rtsp://admin:12#hunter2@host", "%23"),
        ("rtsp://admin:hunter2@/a", "needs a host"),
        ("rtsp://admin:hunter2@host:70000", "port"),
        ("rtsp://admin:hunter2@[nope]/", "IPv6"),
        ("rtsp://admin:hunter2@host/a\r\nb", "line break"),
        ("rtsp://admin:hunter2@host/\udc80", "surrogate"),
        ("rtsp://admin:hunter2@host/a rtsp://host/b", "two URLs"),
        ("srt://host?passphrase=hunter2", "needs a port"),
        ("publish://hunter2", "nothing may follow"),
        ("rtsp://host/" + "hunter2" * 1000, "limit is 4,096"),
    ],
)
def test_a_bad_source_is_refused_without_being_repeated(source, cause):
    error = refusal(valid_stream, Stream("cam", sources=(source,)))
    assert error.violations[0].field == "sources[0]"
    assert cause in str(error)
    assert "hunter2" not in f"{error} {error!r} {redacted_source(source)}"


def test_a_source_in_the_wrong_field_is_not_repeated():
    assert "hunter2" not in str(refusal(valid_stream, Stream("rtsp://a:hunter2@h", labels=("rtsp://a:hunter2@h x",))))


def test_a_streams_repr_holds_no_secret():
    stream = Stream("cam", sources=("rtsp://a:hunter2@h",), play_token="hunter2", publish_key="hunter2")
    assert "cam" in repr(stream)
    assert "hunter2" not in repr(stream)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://admin:p@ss@cam:554/a?password=x", "rtsp://***@cam:554/***"),
        ("rtsp://admin:12/34@cam", "rtsp://***"),
        ("udp://239.0.0.1:1234", "udp://239.0.0.1:1234"),
        ("publish://", "publish://"),
    ],
)
def test_a_redacted_source_shows_no_more_than_its_host(source, shown):
    assert redacted_source(source) == shown


@pytest.mark.parametrize("url", ["a.internal:8554", "publish://", "rtsp://", "rtsp://u:p@a", "https://a/?x=1"])
def test_an_address_is_a_plain_base_url(url):
    assert fields(valid_streamer, Streamer("a", private_url=url, public_url=url)) == ["private_url", "public_url"]


def test_everything_wrong_with_a_stream_is_reported_at_once():
    stream = Stream(
        "cam",
        title="a\0",
        labels=("a",) * (bounds.MAX_LABELS + 1),
        sources=("publish://",) * (bounds.MAX_SOURCES + 1),
        priority=2**31,
        transcode=Transcode(width=0),
        dvr=Dvr(timedelta(), -1),
        bitrate_kbps=-1,
        cpu_percent=math.nan,
        play_token="a\n",
        publish_key="k" * (bounds.MAX_KEY_LENGTH + 1),
    )
    assert fields(valid_stream, stream) == [
        *("title", "labels", "sources", "priority", "transcode.width", "dvr.retention", "dvr.backups"),
        *("bitrate_kbps", "cpu_percent", "play_token", "publish_key"),
    ]


def test_a_limit_may_be_zero_but_not_negative_or_infinite():
    assert valid_streamer(Streamer("a", limits=Limits(0, 0, 0, 0))).limits == Limits(0, 0, 0, 0)
    assert len(fields(valid_streamer, Streamer("a", limits=Limits(-1, 2**31, 101, math.inf)))) == 4


def test_a_status_needs_finite_loads_and_stream_names():
    status = Status(network_kbps=math.inf, archives=frozenset({"../etc"}))
    assert fields(valid_status, status) == ["network_kbps", "archives"]


def test_an_error_survives_a_trip_to_another_process():
    error = refusal(valid_stream, Stream(""))
    assert pickle.loads(pickle.dumps(error)).violations == error.violations
