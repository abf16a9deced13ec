"""How frames are found in RTP, and what is concluded from their time stamps."""

import struct

import pytest

from headend.agent.video.rtp import FrameFinder
from headend.agent.video.tracker import Frame, VideoTracker


def packet(payload, stamp=0, last=True):
    return struct.pack("!BBHII", 0x80, 96 | last << 7, 0, stamp % 2**32, 0) + payload


def leaps(stamps_by_time):
    tracker = VideoTracker()
    for now, stamp in stamps_by_time:
        tracker.sampled(Frame(stamp, False), now)
    return tracker.video(False).leaps


@pytest.mark.parametrize("seconds", [3600, -3600, 6, -6])
def test_one_leap_between_two_samples_counts_once(seconds):
    assert leaps((now, now + seconds * (now >= 10)) for now in range(0, 30, 2)) == (10,)


def test_stray_time_stamps_count_as_leaps_again_and_again():
    assert len(leaps((i / 10, i / 10 + 3600 * (i % 20 == 5)) for i in range(200))) == 5


def test_b_frames_and_a_delay_that_is_made_up_for_are_no_leaps():
    assert leaps((i / 10, i / 10 + (0.3, -0.1, -0.1)[i % 3]) for i in range(100)) == ()
    assert leaps([(0, 0), (1, 1), (20, 2), (20.1, 20), (21, 21)]) == ()


def test_figures_are_measured_from_keyframe_to_keyframe_and_change_only_by_much():
    tracker = VideoTracker()
    for now, rate, expected in [(0, 25, 25), (200, 24, 25), (400, 12, 12)]:
        tracker.written((Frame(i / rate, i % (4 * rate) == 7) for i in range(10 * rate)), now)
        assert (tracker.video(True).frame_rate, tracker.video(True).keyframe_seconds) == (expected, 4)


def test_parameter_sets_and_damaged_packets_are_no_frames_and_fragments_are_one():
    finder = FrameFinder("H264")
    others = [packet(b"\x67a"), packet(b"\x06a"), packet(b"\x18\0\2\x67a\0\2\x68a"), packet(b""), b"\x80"]
    assert [finder.read(each) for each in others] == [None] * 5
    fragments = [packet(b"\x7c\x85a", 90_000, last=False), packet(b"\x7c\x45a", 90_000)]
    assert [finder.read(each) for each in fragments] == [Frame(1, True), None]


def test_time_goes_on_when_the_counter_wraps():
    finder = FrameFinder("H264")
    before, after = (finder.read(packet(b"\x41a", stamp)) for stamp in (-45_000, 45_000))
    assert after.stamp - before.stamp == pytest.approx(1)


def test_samples_between_the_writes_of_a_slow_camera_do_not_keep_it_from_being_measured():
    tracker = VideoTracker()
    for second in range(0, 16, 4):
        tracker.written((Frame(stamp, stamp % 6 == 0) for stamp in range(second, second + 4)), second + 4)
        tracker.interrupt("sample")
        tracker.sampled(Frame(5000 + second, False), second + 4)
    assert (tracker.video(True).frame_rate, tracker.video(True).keyframe_seconds) == (1, 6)
