"""The quick reader gives what the plain one does, or declines."""

import random

from headend.placement.scheduler import stream_records
from headend.placement.scheduler.stream_records import SimilarStreams, read_stream
from headend.v1.events_pb2 import StreamRecord

SETTINGS = [
    {},
    {"namespace": "east", "labels": ["required_x", "y"]},
    {"labels": ["l" * 130]},
    {"dvr": {"backups": 1}, "transcode": {"height": 720}, "standby": True, "priority": -1},
    {"play_token": "p" * 200, "channel": {"number": "7.1"}, "disabled": True},
    {"cpu_percent": 101},
]
ENDINGS = [{"key_versions": {"first": 3}}] * 4 + [{}, {"delete_time": {"seconds": 1}}, {"encrypted_stream": b"\n\0"}]


def record(rng, name):
    own = {
        "name": name,
        "title": rng.choice(["", "", "Вход", "t" * 127, "t" * 128]),
        "sources": [f"rtsp://camera/{'s' * rng.choice([1, 2, 113, 114])}" for _ in range(rng.choice([0, 1, 1, 2]))],
    }
    return StreamRecord(stream=own | rng.choice(SETTINGS), **rng.choice(ENDINGS)).SerializeToString()


def damaged(rng, value):
    at = rng.randrange(len(value))
    byte = bytes([rng.choice([0, 0x0A, 0x12, 0x1A, 0x22, 0x2A, 0x80, 0xFF, rng.randrange(256)])])
    again = rng.choice([b"\n\0", b"\n\3cam", b"\x12\0", b"\x2a\1x"])
    end = 2 + value[1]
    return rng.choice(
        [
            value[:at],
            value[:at] + byte + value[at + 1 :],
            value[:at] + byte + value[at:],
            value + bytes([0x0A, len(again)]) + again,
            bytes([0x0A, (value[1] + len(again)) % 256]) + value[2:end] + again + value[end:],
        ]
    )


def test_whatever_the_quick_reader_accepts_the_plain_one_reads_alike():
    rng, accepted = random.Random(0), {True: 0, False: 0}
    for number in range(20_000):
        if number % 500 == 0:
            similar = SimilarStreams()
        name = rng.choice(["cam", "cam", "site/door", "é", "n" * 127, "n" * 128, ""])
        value, intact = record(rng, name), rng.random() < 0.3
        value = value if intact else damaged(rng, value)
        if (stream := similar.read(name, value)) is not None:
            accepted[intact] += 1
            assert read_stream(name, value) == (stream, "")
    assert min(accepted.values()) > 300


def test_settings_that_streams_share_are_decoded_once(monkeypatch):
    decoded, decode = [], stream_records.stream_from_proto
    monkeypatch.setattr(stream_records, "stream_from_proto", lambda message: decoded.append(1) or decode(message))
    similar = SimilarStreams()
    for number in range(200):
        own = {"name": f"cam{number}", "title": f"Door {number}", "sources": [f"rtsp://camera/{'x' * (number // 2)}"]}
        value = StreamRecord(stream=own | SETTINGS[number % 2], key_versions={"first": number}).SerializeToString()
        assert similar.read(own["name"], value).title == own["title"]
    assert len(decoded) == 2

    for number in range(5000):
        stream = {"name": "cam", "play_token": f"token{number}"}
        similar.read("cam", StreamRecord(stream=stream, key_versions={}).SerializeToString())
    assert len(decoded) < 1000  # it has given up
