"""An ingest: which of its sources to use, when to connect again, and how it is doing.

Sources are tried in order. One that works is kept until it fails, also when a better one may be back, since finding
out would interrupt every viewer and recorder. A source works while video frames reach the stream's own path. One
that has never announced video, such as a radio channel, works while its sound does.
"""

import math
from dataclasses import dataclass

from headend.agent.reconcile.codecs import CODECS, is_sound_only, video_codec
from headend.agent.reconcile.conversions import Conversion, ConversionReport
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.errors import Cause
from headend.agent.reconcile.paths import (
    NO_FRAME_SECONDS,
    MediaPath,
    Observations,
    ObservedPath,
    State,
    StreamPlan,
    Video,
    input_path,
)
from headend.agent.reconcile.recording_overlap import RecordingOverlap
from headend.agent.reconcile.routes import CONVERTED_SOUND, Route, SourceRoute, sound_tracks
from headend.model.stream import PUBLISH_SOURCE
from headend.model.urls import redacted_source

PUSH_TIMEOUT_SECONDS = 10.0  # how long an encoder is waited for before the next source is tried
PULL_TIMEOUT_SECONDS = 20.0  # for a source that gives neither video nor an error
FFMPEG_TIMEOUT_SECONDS = 25.0  # for ffmpeg's first frame: it probes, and then waits for a keyframe
FIRST_FRAME_WAIT_SECONDS = 5.0  # by how much ffmpeg may be started later, which leaves it time for two keyframes
LONGEST_KEYFRAME_SECONDS = 30.0  # assumed of a source until its interval is measured
RETRY_SECONDS = 5.0  # no source is tried more often
RECONNECT_ONCE_SECONDS = 120.0  # video that stops twice within this time gives way to the next source


@dataclass(frozen=True, slots=True)
class _Connection:
    """What runs for the current source, and what is seen of it."""

    route: Route
    paths: dict[str, MediaPath]
    taken: ObservedPath  # the path at which the source reaches MediaMTX
    output: ObservedPath  # the stream's own path, which is the same one unless the route is relayed
    lacks_video: bool  # it has only sound, and is no radio
    conversion: Conversion | None = None
    report: ConversionReport | None = None

    @property
    def live(self) -> bool:
        return self.taken.ready and self.output.ready and self.output.video.flowing and not self.lacks_video

    @property
    def ffmpeg_error(self) -> str:
        return self.report.error if self.report else ""


class IngestReconciler:
    """Chooses the source of one ingested stream, and remembers why the others failed."""

    def __init__(self) -> None:
        self._sources: tuple[str, ...] = ()
        self._settings: object = None  # what the routes were chosen for
        self._routes: dict[str, SourceRoute] = {}  # of the usable sources, in order
        self._errors: dict[str, str] = {}
        self._tried: dict[str, float] = {}
        self._current = ""
        self._attempt = -1
        self._connected = 0.0  # when this attempt began
        self._since = 0.0  # that, or when it last had video
        self._answered = math.inf  # since when the source has been connected without video
        self._last_stall = -math.inf
        self._leap_seen = -math.inf
        self._worked = False
        self._overlap = RecordingOverlap()

    def step(self, desired: DesiredStream, observed: Observations, now: float) -> StreamPlan:
        """Advance to `now`, and return the stream's paths and state."""
        desired = self._overlap.extend(desired, now)
        self._configure(desired, now)
        if not self._routes:
            return StreamPlan(State.FAILING, self._error_summary() or "it has no source")
        attempt, connection = self._attempt, self._connection(desired, observed)
        self._advance(desired, connection, observed, now)
        if attempt != self._attempt:
            connection = self._connection(desired, observed)
        pushed = self._routes.get(PUBLISH_SOURCE)
        wants_input = pushed is not None and pushed.wants_input_path
        if not connection.live:
            error = (connection.ffmpeg_error if connection.route is Route.RELAYED else "") or self._error_summary()
            state = State.FAILING if error else State.STARTING
            return StreamPlan(
                state, error, connection.paths, conversion=connection.conversion, wants_input_path=wants_input
            )
        remuxed = connection.conversion is not None and desired.transcode is None
        converts = remuxed and not (connection.conversion and connection.conversion.copies_sound)
        return StreamPlan(
            State.LIVE,
            "",
            connection.paths,
            connection.output.inbound_bytes,
            conversion=connection.conversion,
            warnings=self._warnings(desired, connection),
            wants_input_path=wants_input and self._current == PUBLISH_SOURCE and connection.route is Route.DIRECT,
            remuxed=remuxed,
            converted_sound_tracks=sound_tracks(connection.output.tracks) if converts else 0,
        )

    def _connection(self, desired: DesiredStream, observed: Observations) -> _Connection:
        source, name, private = self._routes[self._current], desired.name, input_path(desired.name)
        route = source.route
        if route is Route.DIRECT and not source.pushed:
            paths = {name: source.media_path(self._attempt, desired.recording)}
        else:
            paths = {name: MediaPath(recording=desired.recording, attempt=self._attempt)}
        if route is Route.RELAYED or source.pushed:  # an encoder may always ask for ffmpeg, by pushing to that path
            paths[private] = source.media_path(self._attempt)
            route = Route.RELAYED if observed.of(private, paths[private]).ready else route
        output = observed.of(name, paths[name])
        taken = observed.of(private, paths[private]) if route is Route.RELAYED else output
        lacks_video = is_sound_only(output.tracks) and (
            source.had_video or source.may_hide_video(taken) or bool(video_codec(taken.tracks))
        )
        # Until MediaMTX has the new paths, it would refuse ffmpeg, and may hold the source's UDP port.
        applied = observed.paths.get(name) is output
        if route is Route.DIRECT or not applied or (route is Route.RELAYED and not _may_be_read(taken, desired)):
            return _Connection(route, paths, taken, output, lacks_video)
        conversion = source.conversion(desired, self._attempt, taken.tracks if route is Route.RELAYED else ())
        report = observed.conversions.get(name)
        current = report if report is not None and report.conversion == conversion else None
        return _Connection(route, paths, taken, output, lacks_video, conversion, current)

    def _configure(self, desired: DesiredStream, now: float) -> None:
        settings = desired.source_options, desired.transcode is None
        unchanged = settings == self._settings
        if unchanged and desired.sources == self._sources:
            return
        skipped, kept = self._better_than_current(), self._routes if unchanged else {}
        self._sources, self._settings, self._routes, self._errors = desired.sources, settings, {}, {}
        for source in desired.sources:
            try:
                self._routes[source] = kept.get(source) or SourceRoute(source, desired)
            except ValueError as error:
                self._errors[source] = str(error)
        self._tried = {source: time for source, time in self._tried.items() if source in self._routes}
        # An edit that puts a new source ahead of the one in use asks for that source.
        if self._current not in self._routes or self._better_than_current() - skipped:
            self._switch_to(next(iter(self._routes), ""), now)
        elif not unchanged:
            self._reconnect(now)

    def _better_than_current(self) -> set[str]:
        order = list(self._routes)
        return set(order[: order.index(self._current)] if self._current in order else ())

    def _advance(self, desired: DesiredStream, connection: _Connection, observed: Observations, now: float) -> None:
        """Switch to a waiting encoder, change the route, keep a source that works, or deal with one that has failed."""
        source, encoder_time = self._routes[self._current], observed.encoders.get(desired.name, -math.inf)
        encoder_waits = not source.pushed and PUBLISH_SOURCE in self._routes and encoder_time > self._since
        self._answered = min(self._answered, now) if connection.taken.ready and not connection.live else math.inf
        if encoder_waits and (not connection.live or PUBLISH_SOURCE in self._better_than_current()):
            self._switch_to(PUBLISH_SOURCE, now)
        elif source.adapt(connection.taken, connection.report):
            self._reconnect(now)
        elif connection.route is Route.DIRECT and self._leapt(desired.name, connection, observed) and source.leapt(now):
            self._reconnect(now)  # HLS and the recorder begin a new timeline
        elif connection.output.warns_of(Cause.TRACK_DISCARDED):
            if connection.route is Route.DIRECT:
                source.leapt(now)
            self._reconnect(now)
        elif connection.lacks_video and source.may_hide_video(connection.taken) and not source.had_video:
            self._errors[self._current] = "it has no video in a supported codec: have it send H.264 or H.265"
            if now - self._answered >= NO_FRAME_SECONDS:
                self._try_next(now)  # to connect again would only interrupt the sound
        elif connection.live:
            self._errors = {source: error for source, error in self._errors.items() if source not in self._routes}
            self._since, self._worked = now, True
        elif error := self._stall(connection, now):
            self._recover_from_stall(error, connection, now)
        elif error := self._failure(desired, connection, now):
            self._recover_from_failure(error, now)

    def _leapt(self, name: str, connection: _Connection, observed: Observations) -> bool:
        """Return whether the time stamps have leapt in this attempt, and since this was last asked."""
        problems = [*connection.output.warnings, *filter(None, [observed.recording_errors.get(name)])]
        times = [problem.time for problem in problems if problem.cause is Cause.TIME_STAMPS]
        latest = max([*connection.output.video.leaps, *times], default=-math.inf)
        new, self._leap_seen = latest > max(self._leap_seen, self._connected), max(latest, self._leap_seen)
        return new and connection.output.ready

    def _stall(self, connection: _Connection, now: float) -> str:
        """Return what is wrong if the source is connected and gives no frames, or else ""."""
        taken, output = connection.taken, connection.output
        if not taken.ready:
            return ""
        if connection.lacks_video and now - self._answered >= NO_FRAME_SECONDS:
            return "its video is gone: it announces only sound"
        if is_sound_only(taken.tracks) and taken.video.stalled:
            return f"it has no video, and no sound has come for {NO_FRAME_SECONDS:g} s"
        # ffmpeg connects as soon as it knows the tracks, and then waits for a keyframe.
        starting = connection.route is not Route.DIRECT and output.video.frame_time is None
        if taken.video.stalled and (connection.route is Route.DIRECT or taken.video.frame_time is not None):
            if taken.video.frame_time is None:
                return f"it is connected, but has sent no video frame in {NO_FRAME_SECONDS:g} s"
            return f"its video has stopped: no frame has come for {NO_FRAME_SECONDS:g} s"
        if output.ready and output.video.stalled and not starting:
            return f"ffmpeg has given no video frame for {NO_FRAME_SECONDS:g} s"
        deadline = _first_frame_seconds(taken.video)
        if connection.route is not Route.DIRECT and now - self._answered >= deadline:
            return connection.ffmpeg_error or f"ffmpeg has given no video frame in {deadline:g} s"
        return ""

    def _recover_from_stall(self, error: str, connection: _Connection, now: float) -> None:
        source, self._errors[self._current] = self._routes[self._current], error
        if connection.taken.video.flowing and not connection.output.ready and not connection.ffmpeg_error:
            # ffmpeg waits for every track, and some cameras announce sound that they never send.
            tracks = connection.taken.tracks
            source.without_sound = not source.without_sound and 0 < sound_tracks(tracks) < len(tracks)
        first = now - self._last_stall > RECONNECT_ONCE_SECONDS
        self._last_stall, self._worked = now, self._worked and first
        if source.failed() or first or not self._try_next(now):
            self._reconnect(now)

    def _failure(self, desired: DesiredStream, connection: _Connection, now: float) -> str:
        """Return why the current source, which is not connected, counts as failed, or "" if it may still start."""
        if connection.taken.ready:
            return ""
        if self._current == PUBLISH_SOURCE:
            path = desired.name if desired.transcode is None else input_path(desired.name)
            return f"no encoder is pushing to {path}" if now - self._since >= PUSH_TIMEOUT_SECONDS else ""
        if connection.taken.error is not None:
            return connection.taken.error.text
        return connection.ffmpeg_error or ("no video has come" if self._overdue(now) else "")

    def _recover_from_failure(self, error: str, now: float) -> None:
        source = self._routes[self._current]
        route = source.route
        if source.failed():
            self._reconnect(now)
            return
        self._errors[self._current] = error
        # MediaMTX and ffmpeg try again by themselves, but either can hang in an attempt.
        if not self._try_next(now) and not source.pushed and (self._overdue(now) or source.route is not route):
            source.forget()
            self._reconnect(now)

    def _overdue(self, now: float) -> bool:
        by_ffmpeg = self._routes[self._current].route is Route.FFMPEG
        return now - self._since >= (FFMPEG_TIMEOUT_SECONDS if by_ffmpeg else PULL_TIMEOUT_SECONDS)

    def _try_next(self, now: float) -> bool:
        """Switch to the best other source if this one has worked, or else to the next. Return whether one was due."""
        order = list(self._routes)
        after = 0 if self._worked else order.index(self._current) + 1
        others = [source for source in order[after:] + order[:after] if source != self._current]
        if due := bool(others) and now - self._tried.get(others[0], -math.inf) >= RETRY_SECONDS:
            self._switch_to(others[0], now)
        return due

    def _switch_to(self, source: str, now: float) -> None:
        self._current, self._worked, self._last_stall = source, False, -math.inf
        self._tried[source] = now
        self._reconnect(now)

    def _reconnect(self, now: float) -> None:
        self._attempt += 1
        self._connected, self._since, self._answered = now, now, math.inf

    def _warnings(self, desired: DesiredStream, connection: _Connection) -> tuple[str, ...]:
        source, warnings = self._routes[self._current], []
        if source.pushed and connection.route is Route.DIRECT:
            cure = f"have the encoder push to {input_path(desired.name)}"
            if sound := sorted(CODECS[track].name for track in CONVERTED_SOUND.intersection(connection.taken.tracks)):
                warnings.append(f"the pushed {' and '.join(sound)} sound is not converted: for AAC, {cure}")
            if source.straying:
                warnings.append(f"the pushed time stamps keep leaping, which loses video: to repair them, {cure}")
        if source.without_sound and connection.conversion is not None:
            warnings.append(
                "the source announces sound but sent none, so the stream runs without: check its microphone"
            )
        return tuple(warnings)

    def _error_summary(self) -> str:
        return "; ".join(
            f"source {number} ({redacted_source(source)}): {self._errors[source]}"
            for number, source in enumerate(self._sources, 1)
            if source in self._errors
        )


def _first_frame_seconds(source: Video) -> float:
    """Return how long ffmpeg may take. It learns the picture's size from one keyframe, and begins with the next."""
    interval = (source.keyframe_seconds or LONGEST_KEYFRAME_SECONDS) if source.flowing else 0.0
    return max(FFMPEG_TIMEOUT_SECONDS, NO_FRAME_SECONDS + round(2 * interval))


def _may_be_read(taken: ObservedPath, desired: DesiredStream) -> bool:
    """Return whether ffmpeg may begin to read the input path.

    MediaMTX says how video lines up with sound only once a frame has passed. An ffmpeg that comes sooner guesses, and
    shifts a track at the first RTCP report, 10 s later. In copied video with B-frames, that cannot be repaired.
    """
    copied = desired.transcode is None and video_codec(taken.tracks) in ("H264", "H265") and len(taken.tracks) > 1
    waited = taken.video.frame_time is not None or taken.video.silent_seconds >= FIRST_FRAME_WAIT_SECONDS
    return taken.ready and (waited or not copied)
