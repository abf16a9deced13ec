"""The playlists of renditions, read with a parser of others."""

from datetime import UTC, datetime

import m3u8

from headend.agent.transcode.variants import MASTER, Fragment, Variants, codec_text
from headend.archive.fmp4 import Header, Track
from headend.model.stream import Rendition

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def begun():
    variants = Variants([Rendition(720, 2000), Rendition(360, 400)], "run")
    for index, height in enumerate((720, 360)):
        video = Track(90000, b"vide", b"avc1", height * 16 // 9, height, b"avcC\x01\x64\x00\x1f")
        variants.begin(index, Header({1: video}, 1, 0, None, 0, b""), b"init")
    return variants


def add(variants, index, size=1000):
    variants.add(index, Fragment(bytes(size), 2.0, size), NOW)


def listed(variants):
    playlists = [m3u8.loads(variants.playlists[f"run_r{number}.m3u8"]) for number in (1, 2)]
    return [[(s.media_sequence, s.program_date_time) for s in playlist.segments] for playlist in playlists]


def test_a_segment_is_listed_once_every_variant_has_it_and_memory_is_bounded():
    variants = begun()
    for _ in range(100):
        add(variants, 0)
        add(variants, 1)
    before = listed(variants)
    add(variants, 0)
    assert listed(variants) == before
    add(variants, 1)
    first, second = listed(variants)
    assert first == second
    assert [number for number, _ in first] == list(range(95, 101))
    assert {name for name in variants.media if "r2_seg" in name} == {f"run_r2_seg{n}.mp4" for n in range(88, 101)}


def test_the_bandwidth_is_what_the_encoder_may_reach_or_more_if_it_has():
    variants = begun()
    for size in (250_000, 1000):
        add(variants, 0, size)
        add(variants, 1, size)
    infos = [variant.stream_info for variant in m3u8.loads(variants.playlists[MASTER]).playlists]
    assert [(info.bandwidth, info.resolution, info.codecs) for info in infos] == [
        (3_000_000, (1280, 720), "avc1.64001f"),
        (1_000_000, (640, 360), "avc1.64001f"),
    ]


def test_h265_is_named_as_rfc_6381_asks():
    record = b"hvcC" + bytes.fromhex("01 01 60000000 900000000000 5d")
    assert codec_text(Track(90000, b"vide", b"hvc1", 1280, 720, record)) == "hvc1.1.6.L93.90"
