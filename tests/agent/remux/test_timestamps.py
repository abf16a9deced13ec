"""The repair of time stamps, by a real ffmpeg."""

import subprocess

import pytest

from headend.agent.remux.timestamps import frame_filter, packet_filters
from tests.support.programs import require

# Each is what a fault adds to the time stamp of frame N, in seconds.
FAULTS = {
    "none": "0",
    "a leap ahead": "3600*gte(N,15)",
    "a leap back": "-3600*gte(N,15)",
    "strays ahead": "30*eq(mod(N,20),15)",
    "strays back": "-30*eq(mod(N,20),15)",
    "small strays back": "-0.25*eq(mod(N,20),15)",
}


def times(*options):
    """The presentation times of 60 frames at 10 a second, in the order of the packets."""
    source = "-v error -f lavfi -i testsrc=size=32x32:rate=10:duration=6 -fps_mode passthrough -c:v libx264"
    command = [require("ffmpeg"), *source.split(), "-enc_time_base", "1/1000", *options, "-f", "framecrc", "-"]
    rows = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [int(row.split(",")[2]) / 1000 for row in rows if not row.startswith("#")]


def copied(fault, b_frames):
    damage = f"setts=pts=PTS+({FAULTS[fault]})/TB:dts=DTS+({FAULTS[fault]})/TB".replace(",", r"\,")
    return times("-x264-params", f"bframes={b_frames}:b-adapt=0", "-bsf:v", f"{damage},{packet_filters()}")


@pytest.mark.parametrize("fault", FAULTS)
def test_every_frame_is_kept_in_its_place_whether_copied_or_decoded(fault):
    decoded = times("-bf", "0", "-vf", f"settb=1/1000,setpts='PTS+({FAULTS[fault]})/TB',{frame_filter('setpts')}")
    for repaired in (copied(fault, 0), decoded):
        assert repaired == pytest.approx([frame / 10 for frame in range(60)], abs=0.101)
        assert repaired == sorted(set(repaired))


def test_reordered_frames_keep_their_times():
    assert copied("none", 2) == times("-x264-params", "bframes=2:b-adapt=0")
