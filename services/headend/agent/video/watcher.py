"""The component that watches the video of every ready path, by the cheapest means that shows its frames."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from headend.agent.component import Component
from headend.agent.reconcile.codecs import is_sound_only, video_codec
from headend.agent.reconcile.paths import Observations, ObservedPath
from headend.agent.video.rtp import FrameFinder
from headend.agent.video.rtsp_sample import SampleError, sampling
from headend.agent.video.segment_tail import SegmentTail
from headend.agent.video.tracker import VideoTracker

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_LONGEST_TICK_SECONDS = 1.0  # the rest of a longer one is time in which the agent did not run
_READ_SECONDS = 2.0  # between two looks at a recording
_DISK_PATIENCE_SECONDS = 4.0  # a recording that shows no frame for this long is sampled
_SAMPLE_SECONDS = 2.0  # between two samples of a path, unless there are too many paths for that
_SAMPLES_PER_SECOND = 25
# When many streams start or stop at once. MediaMTX checks each one's access in turn, and its API waits behind them.
_CONNECTING_AT_ONCE = 25
_MEASURED_AT_ONCE = 8  # a measurement takes in all of a stream's video for some seconds
_LONGEST_SAMPLE_SECONDS = 45.0  # MediaMTX ends a session that sends nothing for a minute


class _Watch:
    """One connection of one path."""

    def __init__(self, name: str, seen: ObservedPath, now: float) -> None:
        self.name, self.seen, self.tracker = name, seen, VideoTracker()
        codec = video_codec(seen.tracks)
        self.finder = FrameFinder(codec) if codec else None
        self.sound_only = is_sound_only(seen.tracks)
        self.tail: SegmentTail | None = None
        self.read_time = -math.inf
        self.sample: asyncio.Task[None] | None = None
        self.sample_time = -math.inf  # when the last sample ended
        self.listening = False  # a sample is playing
        self.logged_leap = -math.inf
        self.bytes_fell = False
        self._counted = (now, seen.inbound_bytes)
        self._byte_rate = 0.0

    def update(self, seen: ObservedPath, now: float) -> None:
        """Take in what MediaMTX says of the path."""
        recording = seen.path.recording
        if recording != self.seen.path.recording or (recording and self.tail is None):
            self.tail = (
                SegmentTail(Path(recording.folder, self.name), sound_only=self.sound_only) if recording else None
            )
            self.tracker.written_time, self.tracker.unwritten_seconds = None, 0.0
        if self.sound_only and seen.inbound_bytes > self.seen.inbound_bytes:
            self.tracker.heard(now)
        self.seen = seen
        if seen.video.width:
            self.tracker.size = (seen.video.width, seen.video.height)
        for leap in seen.video.leaps:
            if leap > self.logged_leap:
                self.logged_leap = leap
                self.tracker.leapt(leap)
        if (seconds := now - self._counted[0]) >= _SAMPLE_SECONDS:
            rate = (seen.inbound_bytes - self._counted[1]) / seconds
            self.bytes_fell |= rate < self._byte_rate / 4  # video is most of a stream, so it may have stopped
            self._counted, self._byte_rate = (now, seen.inbound_bytes), rate

    @property
    def on_disk(self) -> bool:
        """Whether the recording shows the frames, so that no sample is needed."""
        return self.tail is not None and self.tracker.unwritten_seconds < _DISK_PATIENCE_SECONDS

    @property
    def may_sample(self) -> bool:
        """Whether a sample would not keep an edge pulling for nobody."""
        if not self.seen.path.on_demand or self.seen.readers > (self.sample is not None):
            return True
        return self.tracker.frame_time is None and not self.tracker.video(False).stalled

    def pass_time(self, seconds: float) -> None:
        if self.tail is not None:
            self.tracker.unwritten_seconds += seconds
        if self.listening or self.finder is None or self.on_disk:
            self.tracker.silent_seconds += seconds


class VideoWatcher(Component):
    """Fills in `ObservedPath.video`. List it after the server. `address` and `key` open MediaMTX's RTSP port."""

    def __init__(self, address: str, key: str, tasks: asyncio.TaskGroup, changed: Callable[[], None]) -> None:
        self._address, self._key, self._tasks, self._changed = address, key, tasks, changed
        self._watches: dict[str, _Watch] = {}
        self._measured: set[_Watch] = set()
        self._busy_disks: set[str] = set()

    async def observe(self, observed: Observations) -> Observations:
        now, earlier, self._watches = time.monotonic(), self._watches, {}
        paths = dict(observed.paths)
        for name, seen in observed.paths.items():
            if seen.ready:
                same = name in earlier and earlier[name].seen.connection == seen.connection
                watch = self._watches[name] = earlier.pop(name) if same else _Watch(name, seen, now)
                watch.update(seen, now)
                paths[name] = replace(seen, video=watch.tracker.video(watch.tail is not None))
        for watch in earlier.values():
            if watch.sample is not None:
                watch.sample.cancel()
        return replace(observed, paths=paths)

    def segment_of(self, path: str) -> str:
        """Return the file in which the frames of a path's present connection arrive, or "" if none shows them."""
        watch = self._watches.get(path)
        if watch is None or watch.tail is None or not watch.on_disk or watch.tracker.written_time is None:
            return ""
        return watch.tail.file

    async def run(self) -> None:
        last = time.monotonic()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            for watch in self._watches.values():
                watch.pass_time(min(now - last, _LONGEST_TICK_SECONDS))
            last = now
            self._start_reads(now)
            self._start_samples(now)

    def _start_reads(self, now: float) -> None:
        """Look at the recordings that are due, in one thread for each disk, so that a hung disk stops no other."""
        due: dict[str, list[tuple[_Watch, SegmentTail]]] = defaultdict(list)
        for watch in self._watches.values():
            if watch.tail is not None and watch.seen.path.recording is not None:
                starting = watch.tracker.written_time is None and watch.on_disk
                if now - watch.read_time >= (0 if starting else _READ_SECONDS if watch.on_disk else _READ_SECONDS / 2):
                    due[watch.seen.path.recording.folder].append((watch, watch.tail))
        for disk in due.keys() - self._busy_disks:
            self._busy_disks.add(disk)
            self._tasks.create_task(self._read(disk, due[disk]))

    async def _read(self, disk: str, due: list[tuple[_Watch, SegmentTail]]) -> None:
        results = await asyncio.to_thread(lambda: [tail.read() for _, tail in due])
        self._busy_disks.discard(disk)
        now = time.monotonic()
        for (watch, tail), written in zip(due, results, strict=True):
            watch.read_time, tracker = now, watch.tracker
            if written is not None and tail is watch.tail:
                if tracker.written_time is None or not watch.on_disk:
                    self._changed()
                if not written.continues:
                    tracker.interrupt("disk")
                # A recording that fails at once, as one of MPEG-2 does, names a size that is made up.
                if not watch.seen.video.width and written.continues and watch.on_disk:
                    tracker.size = written.size
                tracker.written(() if watch.sound_only else written.frames(), now)

    def _start_samples(self, now: float) -> None:
        sampled = []
        for watch in self._watches.values():
            if watch.finder is not None and not watch.on_disk and watch.may_sample:
                sampled.append(watch)
            elif watch.sample is not None:
                watch.sample.cancel()
        pause, due = max(_SAMPLE_SECONDS, len(sampled) / _SAMPLES_PER_SECOND), []
        for watch in sampled:
            doubted = watch.bytes_fell or watch.tracker.frame_time is None or watch.tracker.silent_seconds > 0
            if watch.sample is None and now - watch.sample_time >= (_SAMPLE_SECONDS / 2 if doubted else pause):
                due.append(watch)
        connecting = sum(watch.sample is not None and not watch.listening for watch in sampled)
        for watch in sorted(due, key=lambda watch: watch.sample_time)[: max(0, _CONNECTING_AT_ONCE - connecting)]:
            self._start_sample(watch)

    def _start_sample(self, watch: _Watch) -> None:
        def ended(_: object) -> None:
            self._measured.discard(watch)
            watch.sample, watch.sample_time, watch.listening, watch.bytes_fell = None, time.monotonic(), False, False

        wanted = watch.tracker.wants_measurement(time.monotonic()) and not watch.seen.path.on_demand
        if wanted and len(self._measured) < _MEASURED_AT_ONCE:
            self._measured.add(watch)
        watch.sample = self._tasks.create_task(self._sample(watch))
        watch.sample.add_done_callback(ended)

    async def _sample(self, watch: _Watch) -> None:
        """Play the path until a frame comes or, if it is to be measured, until that is done."""
        tracker, finder = watch.tracker, watch.finder
        assert finder is not None
        try:
            async with sampling(self._address, watch.name, self._key) as sample:
                watch.listening = True
                tracker.interrupt("sample")
                async with asyncio.timeout(_LONGEST_SAMPLE_SECONDS):
                    while True:
                        if (frame := finder.read(await sample.packet())) is None:
                            continue
                        if tracker.frame_time is None or tracker.silent_seconds > _DISK_PATIENCE_SECONDS:
                            self._changed()
                        tracker.sampled(frame, now := time.monotonic())
                        tracker.size = finder.size if any(finder.size) else tracker.size
                        if watch not in self._measured or not tracker.wants_measurement(now):
                            return
        except SampleError as error:
            log.debug("%s: no sample of its video: %s", watch.name, error)
