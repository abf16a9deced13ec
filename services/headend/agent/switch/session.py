"""Feeds one of MediaMTX's pulls from the ingest or the standby of a stream."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import NO_FRAME_SECONDS
from headend.agent.reconcile.sources import peer_source
from headend.agent.switch.choice import first_choice, next_choice
from headend.agent.switch.feed import Feed
from headend.agent.switch.frames import Frame
from headend.agent.switch.splice import Splicer
from headend.agent.switch.tracks import Track, matched, summary

log = logging.getLogger(__name__)

# With video from neither peer, how long the pull is kept. An edge's outlasts a failover by the control plane. A
# recorder's ends sooner: MediaMTX records a pause as one long frame, and only an end as a gap.
EDGE_PATIENCE_SECONDS = 30.0
RECORDER_PATIENCE_SECONDS = 5.0
_KEYFRAME_PATIENCE_SECONDS = 35.0  # a stream with no keyframe for this long may be entered at any frame
_SLOW_SECONDS = 3.0  # a probe waits for 4 s
_BEGIN_SECONDS = 9.0  # and MediaMTX for 10 s
_STARTING_SECONDS = 15.0  # for how long after a stream has come its ingest may still replace a standby that was quicker
_LINGER_SECONDS = 3.0  # for how long the other peer is pulled from after a false alarm
_TICK_SECONDS = 0.1
_REDIAL_SECONDS = 0.25
_KEEPALIVE_SECONDS = 1.0
_MOST_HELD_PACKETS = 16_384
_NO_ANSWER = "it does not answer"


@dataclass(slots=True)
class History:
    """What is known of one stream on this machine, from one session to the next."""

    configured: float
    taken: str = ""  # the streamer that is taken, or was last
    had_ingest: bool = False
    errors: dict[str, str] = field(default_factory=dict)  # why each has no video, by streamer
    mismatch: str = ""  # why a turn last needed a new connection
    mismatch_time: float = -math.inf


@dataclass(slots=True, eq=False)
class _Pull:
    """A feed from one peer, and its frames from the latest at which the session could begin."""

    streamer: str
    url: str
    feed: Feed
    task: asyncio.Task[None]
    held: list[Frame] = field(default_factory=list)
    held_packets: int = 0

    def forget(self) -> None:
        self.held, self.held_packets, self.feed.activity.can_begin = [], 0, False
        self.feed.activity.alone_since = math.inf


class Session:
    """Call `begin`, offer its tracks, and then call `play`. `close` ends every pull.

    `stream` gives the stream as it is now desired, or None once it is gone.
    """

    def __init__(
        self,
        stream: Callable[[], DesiredStream | None],
        history: History,
        tasks: asyncio.TaskGroup,
        changed: Callable[[], None],
    ) -> None:
        self._stream, self._history, self._tasks, self._changed = stream, history, tasks, changed
        self._desired: DesiredStream | None = None
        self._peers: dict[str, str] = {}  # the streamers' names by URL, the ingest first
        self._taken: _Pull | None = None
        self._others: dict[str, _Pull] = {}  # by URL
        self._tracks: list[Track] = []
        self._splicer: Splicer | None = None
        self._write: Callable[[bytes], None] = lambda _: None
        self._sent_key = -math.inf
        self._wake = asyncio.Event()

    async def begin(self) -> list[Track]:
        """Find a peer that has video, and return its tracks. There are none if no peer has."""
        started = time.monotonic()
        self._follow_config()
        urls = sorted(self._peers, key=lambda url: self._peers[url] != self._history.taken)
        while urls and (now := time.monotonic()) - started < _BEGIN_SECONDS:
            self._dial(urls[0], again=False)
            for url in urls[1:] if self._others[urls[0]].feed.activity.is_silent(now) else ():
                self._dial(url, again=False)
            pulls = list(self._others.values())
            failed = [pull for pull in pulls if pull.feed.activity.closed]
            if len(failed) == len(urls):
                break
            chosen, late = first_choice([pull.feed.activity for pull in pulls], now), now - started >= _SLOW_SECONDS
            # One that plays and has sent nothing may be a camera that sends a frame only now and then.
            slow = [pull for pull in pulls if late and pull.feed.tracks and pull not in failed]
            if chosen is not None or slow:
                self._taken = self._others.pop((slow[0] if chosen is None else pulls[chosen]).url)
                self._tracks = self._taken.feed.tracks
                return self._tracks
            if late:
                self._history.errors.update({pull.streamer: _NO_ANSWER for pull in pulls if pull not in failed})
            await self._pause()
        return []

    async def play(self, channels: Mapping[int, int], write: Callable[[bytes], None]) -> None:
        """Write packets, each track to its channel. Return when MediaMTX has to connect again."""
        assert self._taken is not None
        self._splicer, self._write = Splicer(self._tracks, channels), write
        self._take(self._taken, {index: index for index in range(len(self._tracks))})
        needed = kept_alive = -math.inf
        while (stream := self._follow_config()) is not None:
            now, taken = time.monotonic(), self._taken
            silent, leaving = taken.feed.activity.is_silent(now), self._is_leaving(stream, now)
            if silent or leaving:
                needed = now
                for url in self._peers:
                    if url != taken.url or taken.feed.activity.closed:
                        self._dial(url, again=True)
            for url in [url for url in self._others if url not in self._peers or now - needed >= _LINGER_SECONDS]:
                self._others.pop(url).task.cancel()
            others = [self._others[url] for url in self._peers if url in self._others]
            activities = [pull.feed.activity for pull in others]
            if (chosen := next_choice(taken.feed.activity, activities, now, leaving=leaving)) is not None:
                if not self._turn(stream, others[chosen], now):
                    return
                needed = -math.inf
                continue
            if silent and self._has_given_up(stream, now):
                return
            if silent and now - kept_alive >= _KEEPALIVE_SECONDS:
                kept_alive = now
                write(self._splicer.keepalive())
            await self._pause()

    def close(self) -> None:
        for pull in filter(None, [self._taken, *self._others.values()]):
            pull.task.cancel()

    async def _pause(self) -> None:
        self._wake.clear()
        timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._wake.set)
        await self._wake.wait()
        timer.cancel()

    def _follow_config(self) -> DesiredStream | None:
        if (stream := self._stream()) is not None and stream is not self._desired:
            self._desired, self._peers, errors = stream, {}, {}
            for streamer, address in ((stream.ingest, stream.ingest_url), (stream.standby, stream.standby_url)):
                errors[streamer] = "it has no RTSP address yet"
                with suppress(ValueError):
                    self._peers[peer_source(address, stream.name, stream.peer_key)] = streamer
                    errors[streamer] = self._history.errors.get(streamer, "")
            self._history.errors = errors
        return stream

    def _is_leaving(self, stream: DesiredStream, now: float) -> bool:
        assert self._taken is not None
        if not self._history.had_ingest and now - self._history.configured < _STARTING_SECONDS:
            return self._taken.streamer != stream.ingest
        return self._taken.url not in self._peers

    def _has_given_up(self, stream: DesiredStream, now: float) -> bool:
        assert self._taken is not None
        activity = self._taken.feed.activity
        patience = RECORDER_PATIENCE_SECONDS if stream.recording else EDGE_PATIENCE_SECONDS
        if not activity.closed:
            patience = max(patience, NO_FRAME_SECONDS)  # as long as for a stream without a standby
        if any(pull.feed.activity.flows(now) for pull in self._others.values()):
            patience += _KEYFRAME_PATIENCE_SECONDS
        return activity.overdue(now) >= patience

    def _dial(self, url: str, *, again: bool) -> None:
        """Pull from a peer, unless that is being done. With `again`, also if the last try has failed."""
        if (earlier := self._others.get(url)) is not None:
            activity = earlier.feed.activity
            if not (again and activity.closed and time.monotonic() - activity.opened >= _REDIAL_SECONDS):
                return
        streamer, feed = self._peers[url], Feed(url, lambda _, frame: self._receive(pull, frame))

        async def run() -> None:
            await feed.run()
            self._wake.set()
            if self._history.errors.get(streamer, feed.error) != feed.error:
                self._history.errors[streamer] = feed.error
                self._changed()

        pull = self._others[url] = _Pull(streamer, url, feed, self._tasks.create_task(run()))

    def _receive(self, pull: _Pull, frame: Frame) -> None:
        leads = frame.track == pull.feed.lead
        if pull is not self._taken or self._splicer is None:
            self._hold(pull, frame, leads=leads)
            return
        self._write(self._splicer.rewrite(frame))
        if leads:
            self._sent_key = frame.time if frame.key else self._sent_key
            for other in self._others.values():
                # In a planned move both have video, and the session has yet to see the keyframe that has just come.
                if not (other.held and frame.time - other.held[0].time < _TICK_SECONDS):
                    other.forget()
                other.feed.activity.alone_since = math.inf

    def _hold(self, pull: _Pull, frame: Frame, *, leads: bool) -> None:
        activity = pull.feed.activity
        if pull.held_packets > _MOST_HELD_PACKETS:
            pull.forget()
        if leads:
            activity.alone_since = min(activity.alone_since, frame.time)
            heard = self._taken.feed.activity.heard if self._taken else frame.time
            anywhere = self._splicer is None or heard - self._sent_key > _KEYFRAME_PATIENCE_SECONDS
            if not pull.held and (frame.key or anywhere):
                activity.can_begin = True
                self._wake.set()
        if activity.can_begin:
            pull.held.append(frame)
            pull.held_packets += len(frame.packets)

    def _turn(self, stream: DesiredStream, pull: _Pull, now: float) -> bool:
        """Go on with another pull. Return False if its tracks cannot continue those that MediaMTX has."""
        assert self._taken is not None
        left, history = self._taken, self._history
        if (pairs := matched(pull.feed.tracks, self._tracks)) is None:
            history.taken, history.mismatch_time = pull.streamer, now
            history.had_ingest |= pull.streamer == stream.ingest
            history.mismatch = (
                f"the turn to {pull.streamer} needed a new connection, since it sends {summary(pull.feed.tracks)}"
                f" and {left.streamer} sent {summary(self._tracks)}"
            )
            self._changed()
            return False
        why = "the layout has changed" if left.url not in self._peers else left.feed.error or "it has fallen silent"
        if left.streamer != pull.streamer and (history.had_ingest or pull.streamer != stream.ingest):
            log.warning("%s: turning from %s to %s: %s", stream.name, left.streamer, pull.streamer, why)
        left.task.cancel()
        self._take(self._others.pop(pull.url), pairs)
        return True

    def _take(self, pull: _Pull, pairs: Mapping[int, int]) -> None:
        assert self._splicer is not None
        assert self._desired is not None
        held, self._taken, history = pull.held, pull, self._history
        pull.forget()
        self._write(self._splicer.turn(pull.feed.tracks, pull.feed.clocks, pairs, held[0] if held else None))
        for frame in held:
            self._receive(pull, frame)
        history.taken, history.errors[pull.streamer] = pull.streamer, ""
        history.had_ingest |= pull.streamer == self._desired.ingest
        self._changed()
