import math
from datetime import timedelta

import pytest

from headend.model import bounds
from headend.model.errors import InvalidError
from headend.model.layout import Reason, Role, UnmetDemand
from headend.model.stream import Device, Dvr, Stream, Transcode, VideoCodec
from headend.model.streamer import Connection, Kind, Limits, Status, Streamer
from headend.rpc.channel import CHUNK_BYTES
from headend.v1 import layout_pb2, stream_pb2, streamer_pb2
from headend.wire import layout
from headend.wire.streamers import checked_streamer, status_from_proto, streamer_from_proto, streamer_to_proto
from headend.wire.streams import checked_stream, stream_from_proto, stream_to_proto

FULL_STREAM = Stream(
    name="a/cam",
    title="Вход",
    namespace="east",
    labels=("x", "y"),
    sources=("rtsp://u:p@h/a", "publish://"),
    disabled=True,
    priority=-3,
    transcode=Transcode(Device.GPU, VideoCodec.H265, 1, 2, 3, 4, 5),
    dvr=Dvr(timedelta(hours=36, milliseconds=5), 2),
    bitrate_kbps=0,
    cpu_percent=0,
    play_token="play",
    publish_key="publish",
)
FULL_STREAMER = Streamer("a", Kind.DVR, "east", ("x",), False, True, "rtsp://a", "https://a", Limits(0, 0, 0, 0))


def refused_fields(checked, message):
    with pytest.raises(InvalidError) as caught:
        checked(message)
    return [violation.field for violation in caught.value.violations]


@pytest.mark.parametrize("stream", [FULL_STREAM, Stream("cam"), Stream("cam", transcode=Transcode(), dvr=Dvr())])
def test_a_stream_survives_the_wire(stream):
    message = stream_pb2.Stream.FromString(stream_to_proto(stream).SerializeToString())
    assert stream_from_proto(message) == checked_stream(message) == stream


@pytest.mark.parametrize("streamer", [FULL_STREAMER, Streamer("a")])
def test_a_streamer_survives_the_wire(streamer):
    message = streamer_pb2.Streamer.FromString(streamer_to_proto(streamer).SerializeToString())
    assert streamer_from_proto(message) == checked_streamer(message) == streamer


def test_unset_fields_get_their_defaults():
    message = stream_pb2.Stream(name="cam", transcode={}, dvr={})
    assert checked_stream(message) == Stream("cam", transcode=Transcode(), dvr=Dvr())
    assert checked_streamer(streamer_pb2.Streamer(name="a")) == Streamer("a")


def test_defaults_are_written_out_except_the_cpu_share():
    stream = stream_to_proto(Stream("cam", transcode=Transcode(), dvr=Dvr()))
    assert stream == stream_pb2.Stream(
        name="cam",
        bitrate_kbps=4000,
        transcode={"device": "DEVICE_CPU", "video_codec": "VIDEO_CODEC_H264"},
        dvr={"retention": {"seconds": 7 * 86_400}},
    )
    assert streamer_to_proto(Streamer("a")) == streamer_pb2.Streamer(
        name="a", kind="KIND_STREAMER", approved=True, limits={"dvr_percent": 90, "cpu_percent": 90}
    )


def test_a_checked_message_is_normalised():
    assert checked_stream(stream_pb2.Stream(name="cam", labels=["e\u0301"])).labels == ("\xe9",)
    assert checked_streamer(streamer_pb2.Streamer(name="a", namespace="e\u0301")).namespace == "\xe9"


def test_unknown_enum_numbers_are_refused_with_the_other_violations():
    stream = stream_pb2.Stream(name="cam", transcode={"device": 9, "video_codec": -1}, cpu_percent=math.nan)
    assert refused_fields(checked_stream, stream) == ["transcode.device", "transcode.video_codec", "cpu_percent"]
    assert refused_fields(checked_streamer, streamer_pb2.Streamer(kind=9)) == ["kind", "name"]


@pytest.mark.parametrize("retention", [{}, {"seconds": 2**63 - 1}, {"seconds": -(2**63)}, {"seconds": 9, "nanos": -1}])
def test_a_zero_or_impossible_retention_is_refused(retention):
    message = stream_pb2.Stream(name="cam", dvr={"retention": retention})
    assert refused_fields(checked_stream, message) == ["dvr.retention"]


def test_the_largest_valid_stream_fits_a_chunk():
    wide = "\U00020000"
    message = stream_pb2.Stream(
        name="n" * bounds.MAX_NAME_LENGTH,
        title=wide * bounds.MAX_TITLE_LENGTH,
        labels=[chr(0x20000 + index) * bounds.MAX_WORD_LENGTH for index in range(bounds.MAX_LABELS)],
        sources=["rtsp://h/".ljust(bounds.MAX_URL_LENGTH, wide)] * bounds.MAX_SOURCES,
        play_token=wide * bounds.MAX_KEY_LENGTH,
        publish_key=wide * bounds.MAX_KEY_LENGTH,
    )
    assert stream_to_proto(checked_stream(message)).ByteSize() < CHUNK_BYTES * 0.75


def test_a_machine_that_never_reported_is_offline():
    assert status_from_proto(streamer_pb2.StreamerStatus()) == Status(Connection.OFFLINE, knows_standby=False)


def test_a_status_keeps_its_figures_and_its_counted_roles():
    message = streamer_pb2.StreamerStatus(
        connection="CONNECTION_SIGNAL_LOST",
        hardware={"gpus": 1, "archive_disks": 2, "archive_gb": 7.5, "knows_standby": True},
        load={"cpu_percent": 3, "network_kbps": 4, "dvr_percent": 5},
        archives={"names": ["old"]},
        streams={"entries": [{"name": "cam", "role": "ROLE_INGEST"}, {"name": "old", "role": "ROLE_DVR_PARTS"}]},
    )
    expected = Status(Connection.SIGNAL_LOST, 1, 2, 3, 4, 5, frozenset({"old"}), {"cam": Role.INGEST}, archive_gb=7.5)
    assert status_from_proto(message) == expected
    assert status_from_proto(streamer_pb2.StreamerStatus(streams={})).running == {}


@pytest.mark.parametrize("enum", ["Role", "Cause", "Action", "Reason"])
def test_every_value_of_the_api_has_a_word_in_the_model(enum):
    assert getattr(layout, f"{enum.upper()}_FROM_PROTO").keys() == set(getattr(layout_pb2, enum).values()) - {0}


def test_an_unmet_demand_goes_on_the_wire_with_its_reasons_in_the_order_of_the_checks():
    demand = UnmetDemand("cam", Role.DVR_BACKUP, 2, {Reason.OFFLINE: 3, Reason.NAMESPACE: 1}, "a")
    assert layout.unmet_to_proto(demand) == layout_pb2.UnmetDemand(
        stream="cam",
        role="ROLE_DVR_BACKUP",
        missing=2,
        reasons=[{"reason": "REASON_NAMESPACE", "streamers": 1}, {"reason": "REASON_OFFLINE", "streamers": 3}],
        streamer="a",
    )


def test_streams_share_the_settings_that_are_equal_unless_those_are_large():
    one, other = (stream_from_proto(stream_to_proto(FULL_STREAM)) for _ in range(2))
    assert (one.labels is other.labels, one.transcode is other.transcode, one.dvr is other.dvr) == (True, True, True)
    assert hash(one) == hash(FULL_STREAM)

    large = stream_pb2.Stream(labels=["x" * 600], transcode={"renditions": [{"height": 720}] * 200})
    one, other = stream_from_proto(large), stream_from_proto(large)
    assert (one == other, one.labels is other.labels, one.transcode is other.transcode) == (True, False, False)
    assert (one.labels, len(one.transcode.renditions)) == (("x" * 600,), 200)
