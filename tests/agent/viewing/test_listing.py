"""Dividing a range into segments, and remembering growing playlists. Times are in seconds."""

import random
from itertools import pairwise

import pytest
from yarl import URL

from headend.agent.viewing import growing
from headend.agent.viewing.answers import RefusedError
from headend.agent.viewing.listing import Listing
from headend.agent.viewing.playlist import read_address, write_playlist
from headend.agent.viewing.sources import Source

S = 1_000_000
ZERO = 1_700_000_000
A, B = Source("cam"), Source("cam", "b")


def micros(seconds):
    return round((ZERO + seconds) * S)


class Camera:
    def __init__(self, keyframes):
        self.keyframes, self.looked_up = list(map(micros, keyframes)), 0

    async def lookup(self, _, start, end):
        self.looked_up += end - start
        first = max((time for time in self.keyframes if time <= start), default=start)
        return [time for time in self.keyframes if first <= time < end], end

    async def extend(self, listing, spans, end, growing=False):
        cut = {
            source: [(max(micros(a), listing.wanted_from), min(micros(b), micros(end))) for a, b in its]
            for source, its in spans.items()
        }
        held = {source: [(a, b) for a, b in its if a < b] for source, its in cut.items()}
        await listing.extend(held, micros(end), self.lookup, growing=growing)
        return [(e.start.time / S - ZERO, e.end.time / S - ZERO, e.opens) for e in listing.entries]


async def test_a_day_is_listed_from_five_minutes_of_keyframes():
    camera = Camera(range(0, 86400, 3))
    listed = await camera.extend(Listing(micros(0)), {A: [(0, 86400)]}, 86400)
    assert listed == [(start, start + 6, start == 0) for start in range(0, 86400, 6)]
    assert camera.looked_up == 300 * S


async def test_two_recordings_on_one_machine_have_a_discontinuity_between_them_even_with_no_gap():
    listed = await Camera(range(0, 20, 2)).extend(Listing(micros(0)), {A: [(0, 6), (6, 10)]}, 20)
    assert listed == [(0, 4, True), (4, 6, False), (6, 10, True)]


async def test_a_growing_playlist_waits_for_a_whole_segment_and_does_not_switch_to_a_copy_that_is_just_ahead():
    camera, listing = Camera(range(0, 60, 2)), Listing(micros(0))
    for now in range(1, 20):
        listed = await camera.extend(listing, {A: [(0, now - 0.9)], B: [(0, now - 0.1)]}, now, growing=True)
    assert listed == [(start, start + 4, start == 0) for start in range(0, 16, 4)]
    assert {entry.source for entry in listing.entries} == {A}


async def test_a_growing_playlist_ends_a_recording_that_has_stopped_and_goes_on_after_the_gap():
    camera, listing = Camera(range(0, 60, 2)), Listing(micros(0))
    assert await camera.extend(listing, {A: [(0, 7)]}, 20, growing=True) == [(0, 4, True), (4, 7, False)]
    assert (await camera.extend(listing, {A: [(0, 7)], B: [(30, 36)]}, 36, growing=True))[2:] == [(30, 34, True)]


@pytest.mark.parametrize("seed", range(40))
async def test_whatever_is_recorded_a_playlist_keeps_its_target_its_past_and_its_range(seed):
    dice = random.Random(seed)
    keyframes = [0]
    while keyframes[-1] < 400:
        keyframes.append(keyframes[-1] + dice.choice([1, 2, 2, 2, 5, 40][: 3 + seed % 4]))
    spans = {source: [(start, start + dice.uniform(1, 90)) for start in dice.sample(keyframes, 4)] for source in (A, B)}
    start, camera, grows = dice.uniform(0, 50), Camera(keyframes), seed % 2 == 0
    listing, before = Listing(micros(start)), []
    for now in [*range(60, 520, 7)] if grows else [520]:
        listed = await camera.extend(listing, spans, now, growing=grows)
        assert listed[: len(before)] == before
        before = listed
    assert all(0 < last - first < listing.target_seconds + 0.5 for first, last, _ in listed)
    assert all(one.end == other.start for one, other in pairwise(listing.entries) if not other.opens)
    for second in range(int(start) + 1, 500):
        if any(first + 0.3 < second < last - 0.3 for its in spans.values() for first, last in its):
            assert any(first - 0.3 <= second <= last + 0.3 for first, last, _ in listed), second
    text = write_playlist(listing.entries, listing.start, listing.target_seconds, "", kind="VOD", ended=True)
    addresses = [read_address(URL(line).query) for line in text.splitlines() if not line.startswith("#")]
    assert all(each.start.time >= micros(start) and each.end.time + each.end.ahead <= micros(520) for each in addresses)


def test_a_new_growing_playlist_is_refused_rather_than_one_that_is_in_use_forgotten(monkeypatch):
    monkeypatch.setattr(growing, "MAX_PLAYLISTS", 2)
    now = 0
    playlists = growing.GrowingPlaylists(lambda: now)
    first = playlists.get("cam", 1)
    playlists.get("cam", 2)
    with pytest.raises(RefusedError, match="as many growing playlists as it can"):
        playlists.get("cam", 3)
    now = 100
    assert playlists.get("cam", 1) is first
    playlists.get("cam", 3)
    assert [playlists.has("cam", start) for start in (1, 2, 3)] == [True, False, True]
