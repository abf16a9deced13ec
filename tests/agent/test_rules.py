"""The agent's small rules: URLs, access, measurements, report sizes, and the saved config."""

from datetime import UTC, datetime

import pytest

from headend.agent.control.data_folder import ConfigFile
from headend.agent.control.wire import archives_to_report, desired_stream_from_proto, statuses_to_proto
from headend.agent.reconcile.access import ClientKind, FfmpegKey, LocalKeys, Request, authorize
from headend.agent.reconcile.bitrate import Bitrate
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.load import Counters, Load, LoadMeter
from headend.agent.reconcile.paths import State
from headend.agent.reconcile.reconciler import Status
from headend.agent.reconcile.sources import media_source, redact_secrets
from headend.agent.settings import StartError
from headend.agent.transcode.arguments import video_arguments
from headend.client import Config
from headend.inventory.api.report_checks import check_report
from headend.model.layout import Role
from headend.model.stream import Device, Transcode, VideoCodec
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.layout_pb2 import ROLE_INGEST
from headend.v1.renderer_pb2 import StreamConfig


@pytest.mark.parametrize(
    ("typed", "given"),
    [
        ("""rtsp://admin:a$b "c'@d@cam/1""", "rtsp://admin:a%24b%20%22c%27%40d@cam/1"),
        ("rtsp://admin:100%@cam/a b", "rtsp://admin:100%25@cam/a%20b"),
        (
            "rtsp://admin:a%2Fb@cam:554/s?channel=1&x=$MTX_QUERY",
            "rtsp://admin:a%2Fb@cam:554/s?channel=1&x=%24MTX_QUERY",
        ),
        ("udp://@239.0.0.1:1234", "udp+mpegts://239.0.0.1:1234"),
        ("srt://cam:9000?streamid=#!::r=a", "srt://cam:9000?streamid=%23!::r=a"),
        ("rtmp://cam/app#key", "rtmp://cam/app#key"),
        ("publish://", ""),
    ],
)
def test_a_source_is_given_to_mediamtx_with_the_meaning_that_it_was_typed_with(typed, given):
    assert media_source(typed) == given


def test_an_error_loses_the_secrets_of_its_source_wherever_they_show():
    source = "http://admin:open%20sesame@cam:80/key-in-path.m3u8?sig=abcdef"
    error = f'Get "{source}": no "open sesame", abcdef or /key-in-path.m3u8 at https://cdn/x?other=1: refused'
    assert redact_secrets(error, [source]) == 'Get "http://cam:80": no "***", *** or *** at https://cdn: refused'


KEYS = {"publish_key": "push", "peer_key": "peer"}
STREAMS = {
    "open": DesiredStream("open", Role.EDGE, peer_key="peer"),
    "open/paid": DesiredStream("open/paid", Role.INGEST, ("publish://",), play_token="a+b c", **KEYS),
    "pulled": DesiredStream("pulled", Role.INGEST, ("rtsp://cam",), **KEYS),
    "keyless": DesiredStream("keyless", Role.INGEST, ("publish://",)),
    "small": DesiredStream("small", Role.INGEST, ("publish://",), Transcode(), **KEYS),
    "copy": DesiredStream("copy", Role.DVR_BACKUP, peer_key="peer"),
}


@pytest.mark.parametrize(
    ("asked", "client"),
    [
        (Request("api"), None),
        (Request("api", password="ffmpeg"), None),
        (Request("api", bearer="api"), ClientKind.AGENT),
        (Request("read", "open"), ClientKind.VIEWER),
        (Request("playback", "open"), None),
        (Request("publish", "open", "peer"), None),
        (Request("read", "open/paid"), None),
        (Request("read", "open/paid", "push"), None),
        (Request("read", "open/paid", query="x=1&token=a%2Bb+c"), ClientKind.VIEWER),
        (Request("read", "open/paid", query="token=a+b%20c"), ClientKind.VIEWER),
        (Request("read", "open/paid", "peer"), ClientKind.PEER),
        (Request("publish", "open/paid", "push"), ClientKind.ENCODER),
        (Request("publish", "open/paid", "a+b c"), None),
        (Request("publish", "pulled", "push"), None),
        (Request("publish", "keyless"), None),
        (Request("publish", "small", "push"), None),
        (Request("publish", "small", "ffmpeg"), ClientKind.AGENT),
        (Request("publish", "small/_in", "push"), ClientKind.ENCODER),
        (Request("read", "small/_in"), None),
        (Request("read", "small/_in", "ffmpeg"), ClientKind.AGENT),
        (Request("read", "open/paid/_in", "ffmpeg"), None),
        (Request("publish", "pulled", "ffmpeg"), None),
        (Request("read", "copy"), None),
        (Request("read", "copy/_alt"), None),
        (Request("publish", "_generation/1"), None),
    ],
)
def test_each_key_opens_only_what_it_is_for(asked, client):
    assert authorize(asked, STREAMS, LocalKeys("api", {FfmpegKey("small", "ffmpeg")}), datetime.now(UTC)) is client


@pytest.mark.parametrize(("codec", "encoder"), [(VideoCodec.H264, "h264_nvenc"), (VideoCodec.H265, "hevc_nvenc")])
def test_a_gpu_encodes_with_nvenc(codec, encoder):
    arguments = video_arguments(Transcode(Device.GPU, codec))
    assert arguments[arguments.index("-c:v") + 1] == encoder


def test_a_bitrate_that_fluctuates_is_reported_once_and_one_that_doubles_is_followed():
    bitrate, total, reported = Bitrate(), 1, []
    for reading, kbps in enumerate([4000, 4000, *[4500, 3500] * 20, *[8000] * 20]):
        total += kbps * 125 * 5
        bitrate.count(total, reading * 5.0)
        reported.append(bitrate.kbps)
    assert set(reported[1:42]) == {4000}
    assert 6400 < reported[-1] <= 8000


def test_load_is_smoothed_and_after_a_change_of_roles_ignores_earlier_samples():
    meter = LoadMeter()
    for second, busy in [(0, 0), (2, 2), (4, 3)]:
        meter.count(Counters(busy, second, second * 125_000), second)
    assert meter.load == Load(75, 1000)
    meter.restart(5)
    meter.count(Counters(5, 6, 10**9), 6)
    assert meter.load is None
    meter.count(Counters(5.5, 8, 10**9), 8)
    assert meter.load == Load(25, 0)


def test_a_report_of_very_many_streams_is_one_that_inventory_takes_and_keeps_every_ingest():
    statuses = {f"edge{n:0190}": Status(Role.EDGE, State.FAILING, "é" * 900) for n in range(3000)}
    statuses |= {f"ingest{n}": Status(Role.INGEST, State.LIVE) for n in range(500)}
    entries = statuses_to_proto(statuses)
    archives = {"names": archives_to_report(statuses)}
    check_report(ReportStatusRequest(streamer="a", streams={"entries": entries}, archives=archives))
    assert sum(entry.role == ROLE_INGEST for entry in entries) == 500


def test_a_machine_without_an_archive_that_is_told_to_record_says_so():
    desired = desired_stream_from_proto(StreamConfig(name="cam", role=ROLE_INGEST, record=True), None)
    assert (desired.recording, desired.config_error) == (None, "cannot record: the agent was started without --archive")


CONFIG = Config({"cam": StreamConfig(name="cam", sources=["rtsp://a\n\n\nb"])}, "v", 7, "ours")


def test_the_saved_config_comes_back_whole(tmp_path):
    assert ConfigFile(tmp_path, "a").load() is None
    ConfigFile(tmp_path, "a").save(CONFIG)
    assert ConfigFile(tmp_path, "a").load() == CONFIG


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [(b"cam", b"cab", "damaged"), (b"config 1", b"config 2", "newer version"), (b"1\na\n", b"1\nb\n", "streamer b")],
)
def test_a_saved_config_that_is_damaged_newer_or_anothers_stops_the_start(tmp_path, old, new, why):
    file = ConfigFile(tmp_path, "a")
    file.save(CONFIG)
    file.path.write_bytes(file.path.read_bytes().replace(old, new))
    with pytest.raises(StartError, match=why):
        file.load()
