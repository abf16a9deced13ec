"""Source URLs that could be read in two ways, multicast addresses, and source options."""

import pytest

from headend.clusterfile.editing import edited, patched
from headend.model.errors import InvalidError
from headend.model.stream import Channel, RtspTransport, SourceOptions, Stream
from headend.model.urls import DatagramSource, datagram_source
from headend.model.validation import valid_stream
from headend.wire.streams import checked_stream, stream_to_apply, stream_to_proto

DIGITS = "0123456789abcdef" * 4
PAIRS = [DIGITS[index : index + 2].upper() for index in range(0, 64, 2)]


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:123/hush@c.example/1",
        "rtsp://admin:123?hush@c.example/1",
        "rtsp://admin:123/hush@camera",
        "rtsp://admin:123/hush#x@[fd00::5]:554/1",
        "rtsp://admin:123/hush==@10.0.0.5",
        "rtsp://admin:554/hush@10.0.0.5/1",
        "rtsp://admin:99999/hush@camera/1",
        "rtsp://maria:123/hush@camera/1",
        "rtsp://maria:123/hush@c.example",
        "rtsp://admin:p@ss/hush@camera/1",
        "rtsp://admin:p@/hush@camera/1",
        "rtsp://first.last:123/hush@c.example/1",
        "rtsp://site/admin:hush@camera/1",
        "http://admin:1?a=hush@10.0.0.5/video",
    ],
)
def test_a_login_that_would_be_taken_for_the_host_gets_the_advice_on_escaping(url):
    with pytest.raises(InvalidError, match="write '/' as %2F") as caught:
        valid_stream(Stream("cam", sources=(url,)))
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:123%2Fb@c.example/1",
        "rtsp://10.0.0.5:554/user=admin&password=p@ss.word/1",
        "rtsp://camera:7447/a@b",
        "rtsp://camera/a@b.example/1",
        "https://cdn.example/i/live_1@356/master.m3u8",
        "http://origin:8000/i/live_1@356/master.m3u8",
        "http://tv.example:8080/live/me@mail.example/pw/1.m3u8",
        "http://nvr:8000/video?user=me@mail.example",
        "srt://encoder:9000?streamid=me@studio",
    ],
)
def test_an_at_sign_in_a_path_or_a_query_is_taken_as_it_is(url):
    assert valid_stream(Stream("cam", sources=(url,))).sources == (url,)


def test_a_stream_that_was_stored_with_such_a_login_can_still_be_edited():
    stored = Stream("cam", sources=("rtsp://admin:123/b@c.example/1",))
    assert edited(stored, {"disabled": "yes"}).disabled
    with pytest.raises(InvalidError, match="%2F"):
        edited(stored, {"sources": ("rtsp://admin:124/b@c.example/1",)})


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("udp://@239.1.1.1:5000", ("udp", "239.1.1.1", 5000)),
        ("RTP://:5004", ("rtp", "", 5004)),
        ("udp://10.0.0.5:1234@232.1.1.1:5000", ("udp", "232.1.1.1", 5000, ("10.0.0.5",))),
        ("rtp://232.1.1.1:5?sources=10.0.0.5,10.0.0.6&fifo_size=9", ("rtp", "232.1.1.1", 5, ("10.0.0.5", "10.0.0.6"))),
        ("udp://232.1.1.1:5?source=10.0.0.5&interface=eth1", ("udp", "232.1.1.1", 5, ("10.0.0.5",), "eth1")),
        ("udp://239.1.1.1:5?localaddr=10.0.0.2", ("udp", "239.1.1.1", 5, (), "10.0.0.2")),
        ("udp://[fd00::5]@[ff3e::1%25eth1]:5", ("udp", "ff3e::1", 5, ("fd00::5",), "eth1")),
    ],
)
def test_a_multicast_address_is_taken_apart_as_vlc_ffmpeg_and_mediamtx_write_it(url, parts):
    assert datagram_source(url) == DatagramSource(*parts)


@pytest.mark.parametrize("url", ["udp://232.1.1.1@10.0.0.5:5000", "udp://232.1.1.1:5?sources=x", "rtp://239.1.1.1"])
def test_a_multicast_address_with_a_wrong_sender_or_no_port_is_refused(url):
    with pytest.raises(InvalidError, match=r"sender|port"):
        valid_stream(Stream("tv", sources=(url,)))


@pytest.mark.parametrize("pasted", [DIGITS, " ".join(PAIRS), f"sha256 Fingerprint={':'.join(PAIRS)}\n"])
def test_a_fingerprint_is_taken_as_people_paste_it(pasted):
    stream = valid_stream(Stream("cam", source_options=SourceOptions(tls_fingerprint=pasted)))
    assert stream.source_options.tls_fingerprint == DIGITS


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("source_options.tls_fingerprint", ":".join(PAIRS[:20]), "is a SHA-1 fingerprint"),
        ("source_options.tls_fingerprint", DIGITS[1:], "64 hex digits"),
        ("source_options.user_agent", "a\r\nX-Admin: 1", "line break"),
        ("source_options.referer", "https://tv.example/?***", "give the real value"),
        ("source_options.program", "65536", "from 1 to 65535"),
        ("source_options.rtsp_transport", "http", "not one of tcp, udp"),
        ("channel.group", "a\nb", "line break"),
    ],
)
def test_a_bad_option_is_refused_with_its_field(path, value, message):
    with pytest.raises(InvalidError, match=message) as caught:
        edited(Stream("cam"), {path: value})
    assert [violation.field for violation in caught.value.violations] == [path]


def test_a_request_sets_and_clears_single_options_and_they_survive_the_wire():
    options = {"userAgent": "Box", "rtspTransport": "UDP", "program": 7}
    stream = patched(Stream("tv"), {"sourceOptions": options, "channel": {"number": 7, "logoUrl": "http://h/a.png"}})
    stream = patched(stream, {"source_options": {"user_agent": None}})
    assert stream.source_options == SourceOptions(rtsp_transport=RtspTransport.UDP, program=7)
    assert stream.channel == Channel(number="7", logo_url="http://h/a.png")
    assert checked_stream(stream_to_proto(stream)) == stream


def test_a_stream_with_no_options_is_stored_without_their_fields():
    assert stream_to_proto(checked_stream(stream_to_apply(Stream("a")))).SerializeToString() == b"\n\x01aP\xa0\x1f"
