"""The packets that MediaMTX gets across a turn, and the rules for making one."""

import random
import struct
from itertools import pairwise

import pytest

from headend.agent.switch.choice import Activity, first_choice, next_choice
from headend.agent.switch.frames import FrameAssembler
from headend.agent.switch.rtsp import Message, Parser, encoded
from headend.agent.switch.splice import Splicer
from headend.agent.switch.tracks import Track, description_of, matched, parse_tracks

VIDEO = Track("video", 96, "H264/90000", "packetization-mode=1; sprop-parameter-sets=Z0I=,aM4=")
SOUND = Track("audio", 97, "mpeg4-generic/48000/2", "config=1190; mode=AAC-hbr")
KEY, OTHER, SPS, PPS = b"\x65", b"\x41", b"\x67\x42", b"\x68\xce"


def packet(channel, number, stamp, payload, *, last=True, payload_type=96):
    rtp = struct.pack("!BBHII", 0x80, payload_type | last << 7, number % 2**16, stamp % 2**32, 7) + payload
    return bytearray(struct.pack("!cBH", b"$", channel, len(rtp)) + rtp)


class Peer:
    """Sends 25 pictures a second with a keyframe among each 25, and sound, from its own first numbers."""

    def __init__(self, tracks, first, mark):
        self.tracks, self.first, self.mark = tracks, first, mark
        self.assemblers = [FrameAssembler(index, track) for index, track in enumerate(tracks)]
        self.clocks = [assembler.clock for assembler in self.assemblers]

    def frames(self, numbers):
        for n in numbers:
            for index, track in sorted(enumerate(self.tracks), key=lambda each: each[1].kind != "video"):
                payload = (OTHER if n % 25 else KEY) + self.mark + bytes([n])
                sent = packet(2 * index, self.first + n, self.first + n * track.rate // 25, payload)
                yield from self.assemblers[index].add(sent, 1000 + n / 25)


def spliced(old, old_numbers, new, new_numbers):
    """By channel, the sequence number, time stamp, payload type, source and payload of each packet."""
    splicer, sent = Splicer(old.tracks, {0: 0, 1: 2}), b""
    for peer, numbers in ((old, old_numbers), (new, new_numbers)):
        frames = list(peer.frames(numbers))
        sent += splicer.turn(peer.tracks, peer.clocks, matched(peer.tracks, old.tracks), frames[0])
        sent += b"".join(map(splicer.rewrite, frames))
    rows = [(each[1], each[5] & 127, *struct.unpack_from("!HII", each, 6), each[16:]) for each in Parser().read(sent)]
    return [[row[1:] for row in rows if row[0] == channel] for channel in (0, 2)]


@pytest.mark.parametrize("first", [0, 2**16 - 20, 2**32 - 20_000])
def test_numbers_go_on_and_time_stamps_keep_step_with_the_clock_whatever_the_order_of_the_tracks(first):
    old, new = Peer([VIDEO, SOUND], first, b"a"), Peer([SOUND, VIDEO], 2**31 + 99, b"b")
    video, sound = spliced(old, range(10), new, range(50, 55))
    for rows, track in ((video, VIDEO), (sound, SOUND)):
        assert {(b[1] - a[1]) % 2**16 for a, b in pairwise(rows)} == {1}
        assert len({(row[0], row[3]) for row in rows}) == 1
        stamps = [(row[2] - rows[0][2]) % 2**32 * 25 / track.rate for row in rows if len(row[4]) == 3]
        assert stamps == [*range(10), *range(50, 55)]
    assert [row[4] for row in video[10:13]] == [SPS, PPS, KEY + b"b\x32"]


def test_video_with_b_frames_stays_in_step_with_the_clock_when_only_the_keyframe_has_come():
    splicer, old, new = Splicer([VIDEO], {0: 0}), FrameAssembler(0, VIDEO), FrameAssembler(0, VIDEO)
    splicer.turn([VIDEO], [old.clock], {0: 0}, None)
    for n, shown in enumerate([0, 3, 1, 2, 6, 4, 5]):
        splicer.rewrite(*old.add(packet(0, n, 3600 * shown, OTHER if n else KEY), n / 25))
    (key,) = new.add(packet(0, 9, 12345, KEY + b"b"), 2.0)
    splicer.turn([VIDEO], [new.clock], {0: 0}, key)
    assert struct.unpack_from("!I", splicer.rewrite(key), 8) == (2 * 90_000,)


@pytest.mark.parametrize("back", range(43, 51))
def test_sound_that_comes_in_bursts_stays_in_step_with_the_picture(back):
    """MPEG-TS brings eight packets at once. The new peer may have sent none of them by its first keyframe."""
    splicer, tracks, sent = Splicer([VIDEO, SOUND], {0: 0, 1: 2}), [VIDEO, SOUND], b""
    for first, numbers, keyframe in ((0, range(40), 0), (5000, range(back, 64), 50)):
        video, sound = FrameAssembler(0, VIDEO), FrameAssembler(1, SOUND)
        for n in numbers:
            (picture,) = video.add(packet(0, n, first + 3600 * n, KEY if n == keyframe else OTHER), n / 25)
            if n == keyframe:
                sent += splicer.turn(tracks, [video.clock, sound.clock], {0: 0, 1: 1}, picture)
            sent += splicer.rewrite(picture) if n >= keyframe else b""
            for each in range(n - 7, n + 1) if n % 8 == 7 else ():
                (frame,) = sound.add(packet(2, each, first + 1920 * each, bytes([each])), n / 25)
                sent += splicer.rewrite(frame) if n >= keyframe else b""
    last = {each[1]: int.from_bytes(each[8:12]) for each in Parser().read(sent)}
    assert last == {0: 3600 * 63, 2: 1920 * 63}


@pytest.mark.parametrize("sent", [26, 28])
def test_a_planned_turn_between_two_copies_of_one_camera_loses_and_repeats_nothing(sent):
    video, _ = spliced(Peer([VIDEO, SOUND], 5, b"x"), range(sent), Peer([VIDEO, SOUND], 777, b"x"), range(25, 30))
    assert [(row[2] - 5, row[4][-1]) for row in video] == [(3600 * n, n) for n in range(30)]


def test_time_stamps_rise_when_the_new_keyframe_is_no_later_than_what_was_sent():
    for rows in spliced(Peer([VIDEO, SOUND], 5, b"a"), range(28), Peer([VIDEO, SOUND], 777, b"b"), range(25, 35)):
        stamps = [row[2] for row in rows if len(row[4]) == 3]
        assert stamps == sorted(set(stamps))
        assert rows[-1][4][1:] == b"b\x22"


def test_a_picture_is_passed_on_only_when_it_is_whole():
    assembler = FrameAssembler(0, VIDEO)
    assert assembler.add(packet(0, 1, 0, b"\x7c\x85", last=False), 0) == ()
    (whole,) = assembler.add(packet(0, 2, 0, b"\x7c\x45"), 0)
    assert (whole.key, len(whole.packets)) == (True, 2)
    assert assembler.add(packet(0, 3, 3600, OTHER, last=False), 0) == ()
    (unmarked,) = assembler.add(packet(0, 4, 7200, b"", last=False), 0)
    assert (unmarked.key, unmarked.ticks) == (False, 3600)


def test_tracks_match_unless_their_video_or_sound_needs_another_decoder():
    data = Track("application", 107, "vnd.onvif.metadata/90000")
    larger = Track("video", 98, "H264/90000", "sprop-parameter-sets=Z2Q=,aM4=")
    assert matched([SOUND, data, larger], [VIDEO, SOUND]) == {0: 1, 2: 0}
    slower = Track("audio", 97, "mpeg4-generic/44100/2", "config=1210; mode=AAC-hbr")
    for offered in ([VIDEO], [VIDEO, slower], [VIDEO, SOUND, SOUND], [Track("video", 96, "H265/90000"), SOUND]):
        assert matched(offered, [VIDEO, SOUND]) is None
    assert [track.format for track in parse_tracks(description_of([VIDEO, SOUND]))] == [VIDEO.format, SOUND.format]


@pytest.mark.parametrize("text", ["", "v=0\nm=", "v=0\nm=video 0 RTP/AVP x", "v=0\nm=video 0 RTP/AVP 300"])
def test_a_damaged_description_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011
        parse_tracks(text)


def test_messages_and_packets_come_out_whole_wherever_tcp_cuts_them():
    wanted = [packet(0, 1, 2, b"$\r\n\r\n"), Message(["RTSP/1.0", "200", "OK"], {"content-length": "3"}, "$ab")] * 5
    data = b"".join(encoded("RTSP/1.0 200 OK", {}, "$ab") if isinstance(each, Message) else each for each in wanted)
    chance = random.Random(1)
    for _ in range(50):
        parser, cuts = Parser(), [0, *sorted(chance.sample(range(len(data)), 30)), len(data)]
        assert [item for start, end in pairwise(cuts) for item in parser.read(data[start:end])] == wanted
    for text in (b"hello\r\n\r\n", b"x" * 70_000, b"RTSP/1.0 200 OK\r\nContent-Length: -1\r\n\r\n"):
        with pytest.raises(ValueError):  # noqa: PT011
            Parser().read(text)


def ready(alone_since=9.0, heard=10.0, frame_seconds=0.04, opened=0.0):
    return Activity(opened, heard, alone_since, frame_seconds, can_begin=True)


@pytest.mark.parametrize(
    ("why", "taken", "other", "turns"),
    [
        ("silent while the other has video", Activity(0, 8.9), ready(), True),
        ("late, but not for long", Activity(0, 9.2), ready(9.5), False),
        ("its connection has ended", Activity(0, 9.99, closed=True), ready(10), True),
        ("the other has had no keyframe", Activity(0, 5, closed=True), Activity(0, 10, 6), False),
        ("the camera paused for both, and the other is back first", Activity(0, 5), ready(9.95), False),
        ("a frame every 2 s is usual", Activity(0, 8, frame_seconds=2), ready(frame_seconds=2), False),
        ("both send in bursts", Activity(0, 8), ready(9, heard=9.01), False),
        ("the other sends in bursts, and this one nothing", Activity(0, 5), ready(9, heard=9.01), True),
    ],
)
def test_a_session_turns_only_to_a_peer_that_has_had_video_alone(why, taken, other, turns):
    assert next_choice(taken, [other], 10.0, leaving=False) == (0 if turns else None), why


def test_the_ingest_is_preferred_at_the_start_and_in_a_planned_move_but_not_waited_for_long():
    assert first_choice([Activity(9.5), ready()], 10) is None
    assert first_choice([Activity(9), ready()], 10) == first_choice([Activity(9.9, closed=True), ready()], 10) == 1
    taken = Activity(0, 10)
    assert next_choice(taken, [ready(), ready()], 10, leaving=True) == 0
    assert next_choice(taken, [Activity(0, 10), ready()], 10, leaving=True) is None
    assert next_choice(taken, [Activity(9), ready(opened=9)], 10, leaving=True) is None
    assert next_choice(taken, [Activity(7), ready(opened=7)], 10, leaving=True) == 1
