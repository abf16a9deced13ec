"""Pictures of the live video on this machine."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from headend.agent.component import Component
from headend.agent.reconcile.codecs import is_sound_only
from headend.agent.reconcile.paths import NOT_A_VIEWER, Observations, ObservedPath, alternate_path
from headend.agent.reconcile.reconciler import Plan, Status
from headend.agent.snapshots import thumbnails
from headend.agent.snapshots.causes import why_no_video
from headend.agent.snapshots.decoder import Decoder, Job, NoPictureError
from headend.agent.snapshots.keyframe import Keyframe, newest_keyframe
from headend.agent.viewing.answers import RefusedError, Slots
from headend.model.layout import Role

KEYFRAME_WAIT_SECONDS = 35.0  # cameras that save bandwidth send one in 30 s
_THUMBNAILS_AT_ONCE = 16
_SLOT_WAIT_SECONDS = 10.0
_DISK_SECONDS = 2.0
# What the agent and MediaMTX spend on a picture besides the worker, whose own time is measured.
_REQUEST_CPU_SECONDS = 0.003
_RTSP_COST_FACTOR = 1.6


@dataclass(frozen=True, slots=True)
class Picture:
    """A JPEG, and when its frame arrived on the monotonic clock."""

    jpeg: bytes = field(repr=False)
    time: float
    cpu_seconds: float = 0.0


@dataclass(slots=True)
class _Thumbnail:
    """The last try at a stream's thumbnail."""

    connection: str
    outcome: asyncio.Task[Picture | Exception]
    finished: float = math.inf


class LivePictures(Component):
    """Takes pictures, and keeps the thumbnails. List it after the video watcher.

    `address` and `key` open MediaMTX's RTSP port. `segment_of` gives the file to which a path's frames are written.
    """

    def __init__(
        self, decoder: Decoder, address: str, key: str, segment_of: Callable[[str], str], tasks: asyncio.TaskGroup
    ) -> None:
        self._decoder, self._segment_of, self._tasks = decoder, segment_of, tasks
        self._server = f"rtsp://agent:{key}@{address}"
        self._paths: Mapping[str, ObservedPath] = {}
        self._statuses: Mapping[str, Status] = {}
        self._thumbnails: dict[str, _Thumbnail] = {}
        self._period = thumbnails.RefreshPeriod()
        self._slots = Slots(_THUMBNAILS_AT_ONCE, "thumbnails", wait_seconds=_SLOT_WAIT_SECONDS)
        self._threads = ThreadPoolExecutor(2, "keyframes")  # its own, so that a hung disk holds up nothing else

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def observe(self, observed: Observations) -> Observations:
        self._paths = observed.paths
        return observed

    async def apply(self, plan: Plan) -> None:
        self._statuses = plan.statuses
        for stream in self._period.forget_unwatched(time.monotonic()):
            self._thumbnails.pop(stream, None)

    def has_video(self, stream: str) -> bool:
        return not why_no_video(self._statuses.get(stream))

    async def snapshot(self, stream: str, width: int, *, enlarge: bool = True) -> Picture:
        """Return the newest keyframe. An idle edge pulls the stream for it. Raises NoPictureError."""
        status = self._statuses.get(stream)
        pulls = status is not None and status.role is Role.EDGE and not status.error
        path = stream if pulls else self._path_with_video(stream)
        try:
            return await self._take(path, width, enlarge=enlarge)
        except NoPictureError:
            if not pulls:
                self._path_with_video(stream)  # if it has stopped meanwhile, that is the better reason
            raise

    async def thumbnail(self, stream: str) -> tuple[Picture, float]:
        """Return a small picture, and in how many seconds there is a newer one. Raises NoPictureError, RefusedError."""
        try:
            path = self._path_with_video(stream)
        except NoPictureError:
            self._thumbnails.pop(stream, None)
            raise
        now, connection, kept = time.monotonic(), self._paths[path].connection, self._thumbnails.get(stream)
        self._period.asked(stream, now)
        if kept is None or kept.connection != connection or now - kept.finished >= self._period.seconds:
            making = self._tasks.create_task(self._make_thumbnail(stream, path))
            kept = self._thumbnails[stream] = _Thumbnail(connection, making)
            making.add_done_callback(lambda _: setattr(kept, "finished", time.monotonic()))
        outcome = await asyncio.shield(kept.outcome)  # other viewers wait for it too
        if isinstance(outcome, RefusedError):  # it cost nothing, so the next request may try again
            self._thumbnails.pop(stream, None)
        self._path_with_video(stream)
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
        return outcome, self._period.seconds - max(time.monotonic() - kept.finished, 0)

    async def _make_thumbnail(self, stream: str, path: str) -> Picture | Exception:
        try:
            async with self._slots.taken():
                picture = await self._take(path, thumbnails.WIDTH, enlarge=False)
        except NoPictureError as error:
            self._period.made(stream, _RTSP_COST_FACTOR * error.cpu_seconds + _REQUEST_CPU_SECONDS)
            return error
        except RefusedError as refusal:
            return refusal
        self._period.made(stream, picture.cpu_seconds + _REQUEST_CPU_SECONDS)
        return picture

    def _path_with_video(self, stream: str) -> str:
        """Return the path on which a stream's frames arrive. Raises NoPictureError if they do not."""
        if cause := why_no_video(self._statuses.get(stream)):
            raise NoPictureError(cause)
        for path in (stream, alternate_path(stream)):
            if (seen := self._paths.get(path)) and seen.ready and seen.video.flowing:
                if is_sound_only(seen.tracks):
                    raise NoPictureError("it has no video, only sound")
                return path
        raise NoPictureError("its video has stopped")

    async def _take(self, path: str, width: int, *, enlarge: bool) -> Picture:
        if segment := self._segment_of(path):
            # A keyframe that cannot be read or decoded by itself may still come whole from MediaMTX.
            with suppress(TimeoutError, NoPictureError):
                reading = asyncio.get_running_loop().run_in_executor(self._threads, _timed_keyframe, segment)
                keyframe, read_cost = await asyncio.wait_for(reading, _DISK_SECONDS)
                if keyframe is not None:
                    arrived = time.monotonic() - keyframe.age_seconds
                    jpeg, cost = await self._decoder.jpeg(Job(KEYFRAME_WAIT_SECONDS, width, enlarge, mp4=keyframe.mp4))
                    return Picture(jpeg, arrived, read_cost + cost)
        url = f"{self._server}/{path}?{NOT_A_VIEWER}"
        jpeg, cost = await self._decoder.jpeg(Job(KEYFRAME_WAIT_SECONDS, width, enlarge, url=url))
        return Picture(jpeg, time.monotonic(), _RTSP_COST_FACTOR * cost)


def _timed_keyframe(segment: str) -> tuple[Keyframe | None, float]:
    began = time.thread_time()
    return newest_keyframe(segment), time.thread_time() - began
