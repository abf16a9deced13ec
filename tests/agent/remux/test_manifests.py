"""Telling what an HTTP source sends, and rewriting its playlists and manifests."""

import pytest

from headend.agent.remux.manifests import Content, SourceError, rewrite_mpd, rewrite_playlist, sniff

URL = "https://origin/live/index?key=1"
MEDIA = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n"
PACKETS = (b"G" + bytes(187)) * 6


@pytest.mark.parametrize(
    ("head", "content"),
    [
        (b"\xef\xbb\xbf\r\n#EXTM3U\r\n", Content.HLS),
        (b'<?xml version="1.0"?>\n<MPD xmlns="urn:mpeg:dash:schema:mpd:2011">', Content.DASH),
        (PACKETS, Content.MPEGTS),
        (PACKETS[77:], Content.MPEGTS),
        (b"--f\r\nContent-Type: image/jpeg\r\n\r\n\xff\xd8\xff\xe0", Content.MJPEG),
        (b"<!doctype html><title>Sign in</title>", None),
        (b"ffconcat version 1.0\nfile /etc/hostname", None),
        (b"", None),
    ],
)
def test_content_is_told_by_its_first_bytes(head, content):
    assert sniff(head) is content


def test_a_master_playlist_keeps_its_best_variant_with_every_language():
    master = """#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="low",URI="low.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="high",LANGUAGE="en",URI="en.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="high",LANGUAGE="de",URI="/de.m3u8"
#EXT-X-STREAM-INF:AVERAGE-BANDWIDTH=9999,BANDWIDTH=900,AUDIO="low"
small.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=5000,AUDIO="high"
large.m3u8
"""
    assert rewrite_playlist(master.encode(), URL, str).decode().splitlines()[1:] == [
        '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="high",LANGUAGE="en",URI="https://origin/live/en.m3u8"',
        '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="high",LANGUAGE="de",URI="https://origin/de.m3u8"',
        '#EXT-X-STREAM-INF:BANDWIDTH=5000,AUDIO="high"',
        "https://origin/live/large.m3u8",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "file:///archive/a.ts",
        "concat:a.ts|b.ts",
        "crypto+file:/archive/a.ts",
        '#EXT-X-KEY:METHOD=AES-128,URI="file:///key"',
        "#EXT-X-MAP:URI=file:///archive/a.mp4",
        "#EXTINF:1,\rfile:///archive/a.ts",
    ],
)
def test_a_playlist_that_names_anything_but_http_is_refused(line):
    with pytest.raises(SourceError, match="not an HTTP URL"):
        rewrite_playlist(f"{MEDIA}{line}\n".encode(), URL, str)


def test_a_list_of_channels_is_named_as_such():
    with pytest.raises(SourceError, match="list of channels"):
        rewrite_playlist(b"#EXTM3U\n#EXTINF:-1,News\nhttp://origin/1.ts\n", URL, str)


def mpd(inside):
    return f'<MPD xmlns="urn:mpeg:dash:schema:mpd:2011"><Period><AdaptationSet>{inside}</AdaptationSet></Period></MPD>'


def test_a_manifest_keeps_its_best_representation_under_an_absolute_base():
    variants = '<Representation id="a" bandwidth="10000"/><Representation id="b" bandwidth="900"/>'
    rewritten = rewrite_mpd(mpd(f"<BaseURL>video/</BaseURL>{variants}").encode(), URL, str).decode()
    kept = '<Representation id="a" bandwidth="10000"><BaseURL>https://origin/live/video/</BaseURL></Representation>'
    assert f"<AdaptationSet>{kept}</AdaptationSet>" in rewritten


@pytest.mark.parametrize(
    "inside",
    [
        "<BaseURL>file:///archive/</BaseURL>",
        "<Representation><baseurl> file:/archive/a.mp4</baseurl></Representation>",
        '<SegmentTemplate media="file:///archive/$Number$.mp4"/>',
        '<Representation id="file:///archive/a.mp4"/>',
        '<SegmentList><Initialization sourceURL="file:a.mp4"/></SegmentList>',
    ],
)
def test_a_manifest_that_names_anything_but_http_is_refused(inside):
    with pytest.raises(SourceError, match="not an HTTP URL"):
        rewrite_mpd(mpd(inside).encode(), URL, str)
