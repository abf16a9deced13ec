"""How one source gets to its stream's path. It starts on the cheapest route, and leaves that if something is lost."""

import math
from enum import Enum, auto

from headend.agent.reconcile.codecs import CODECS, Output, video_codec
from headend.agent.reconcile.conversions import Conversion, ConversionReport
from headend.agent.reconcile.desired import DesiredStream, Recording
from headend.agent.reconcile.errors import Cause
from headend.agent.reconcile.paths import MediaPath, ObservedPath
from headend.agent.reconcile.sources import media_source, needs_ffmpeg
from headend.model.stream import PUBLISH_SOURCE, RtspTransport
from headend.model.urls import DATAGRAM_SCHEMES

STRAYING_SECONDS = 300.0  # time stamps that leap twice within this time are repaired from then on

# By MediaMTX's names, the sound that HLS or the archive cannot carry.
CONVERTED_SOUND = frozenset(
    track for track, codec in CODECS.items() if not codec.video and not codec.outputs >= {Output.HLS, Output.ARCHIVE}
)
_TRANSPORT_STREAM = "MPEG-TS"
_AAC = "MPEG-4 Audio"


class Route(Enum):
    """Which programs a source goes through."""

    DIRECT = auto()  # MediaMTX takes it on the stream's path
    RELAYED = auto()  # MediaMTX takes it on the input path, and ffmpeg reads that
    FFMPEG = auto()  # ffmpeg takes it


class SourceRoute:
    """Chooses the route of one source, and remembers what has shown about the source.

    Raises ValueError for a URL that cannot be used.
    """

    def __init__(self, source: str, desired: DesiredStream) -> None:
        self._url, self._source, self._options = media_source(source), source, desired.source_options
        self._scheme = source.partition("://")[0].strip().lower()
        self.pushed = source == PUBLISH_SOURCE
        self.without_sound = False
        self.wants_input_path = False  # the latest push needed ffmpeg
        self.had_video = False  # never set for a push, where the next encoder may be another
        self._http, self._transcoded = self._scheme.startswith("http"), desired.transcode is not None
        # ffmpeg is given no password, so MediaMTX takes every protocol that the agent does not speak itself.
        self._converted = Route.FFMPEG if self._http or self._scheme in DATAGRAM_SCHEMES else Route.RELAYED
        self._required = self._transcoded or needs_ffmpeg(source, self._options)
        self._transport = self._options.rtsp_transport or RtspTransport.TCP
        self._last_leap, self.straying = -math.inf, False
        self._start_over()

    def _start_over(self) -> None:
        self.route = self._converted if self._required or self._http else Route.DIRECT
        self._inspecting = self._http and not self._required  # whether MediaMTX may yet turn out to be enough
        self._inspected = self._worked = False

    def media_path(self, attempt: int, recording: Recording | None = None) -> MediaPath:
        """Return the settings of the path on which MediaMTX takes the source."""
        over_udp = self._scheme.startswith("rtsp") and self._transport is RtspTransport.UDP
        pin = self._options.tls_fingerprint if self._scheme in ("rtsps", "rtmps", "https") else ""
        return MediaPath(self._url, recording=recording, attempt=attempt, rtsp_over_udp=over_udp, tls_fingerprint=pin)

    def conversion(self, desired: DesiredStream, attempt: int, tracks: tuple[str, ...]) -> Conversion:
        """Return ffmpeg's job on a route that is not direct. `tracks` are those of the input path, if it has one."""
        source = "" if self.route is not Route.FFMPEG else self._url if self._http else self._source
        all_aac = {track for track in tracks if not video_codec([track])} == {_AAC}
        copied = all_aac and not (self._transcoded or self.straying)  # stray sound is repaired best when decoded
        return Conversion(
            source, self._options, desired.transcode, attempt, self._inspecting, self.without_sound, copied
        )

    def adapt(self, taken: ObservedPath, report: ConversionReport | None) -> bool:
        """Fit the route to the path that takes the source and to ffmpeg's report. Return whether it has changed."""
        before = self.route, self._transport
        cause = taken.error and taken.error.cause
        self._worked |= self.route is Route.DIRECT and taken.video.flowing
        if self.pushed:
            if taken.tracks and not self._transcoded:
                self.wants_input_path = self.straying or _needs_conversion(taken.tracks)
            return False
        self.had_video |= bool(video_codec(taken.tracks))
        if cause is Cause.TRANSPORT_REFUSED and self._options.rtsp_transport is None:
            self._transport = RtspTransport.UDP
        elif report is not None and report.plain:
            self.route, self._inspecting, self._inspected = Route.DIRECT, False, True
        elif self.route is Route.DIRECT and _needs_conversion(taken.tracks):
            self.route = self._converted
        elif self.route is Route.DIRECT and self._scheme == "udp" and not self._inspected and _misreads(taken):
            self.route, self._inspecting = Route.FFMPEG, True
        elif self.route is Route.RELAYED and taken.tracks and not (self._required or self.straying):
            self.route = Route.RELAYED if _needs_conversion(taken.tracks) else Route.DIRECT
        return before != (self.route, self._transport)

    def may_hide_video(self, taken: ObservedPath) -> bool:
        """Return whether MediaMTX skips a track that ffmpeg has not found to be mere data."""
        return taken.warns_of(Cause.SKIPPED_TRACK) and not (self._inspected or self._http)

    def leapt(self, now: float) -> bool:
        """Note a leap of the time stamps on the direct route, and return whether to connect again."""
        again, self._last_leap = now - self._last_leap < STRAYING_SECONDS, now
        self.straying = again
        if again and not self.pushed:
            self.route = self._converted
        return not (again and self.pushed)  # to drop an encoder again and again would lose more than the leaps do

    def failed(self) -> bool:
        """Note that the source gives no video, and return whether another route is worth trying at once."""
        if not self._http or self.route is not Route.DIRECT:
            return False
        if self._worked:
            self._start_over()  # it may send something else when it is back
            return False
        self.route = Route.FFMPEG  # which has just read it
        return True

    def forget(self) -> None:
        """Forget the transport and the tracks of a source that stays away, since it may come back as another."""
        self._inspected = False
        self._transport = self._options.rtsp_transport or RtspTransport.TCP


def sound_tracks(tracks: tuple[str, ...]) -> int:
    """Count the sound among a path's tracks."""
    return sum(track in CODECS and not CODECS[track].video for track in tracks)


def _needs_conversion(tracks: tuple[str, ...]) -> bool:
    return _TRANSPORT_STREAM in tracks or not CONVERTED_SOUND.isdisjoint(tracks)


def _misreads(path: ObservedPath) -> bool:
    """Return whether MediaMTX skips a track of an MPEG-TS, or fails on one, as on E-AC-3 that it takes for AC-3."""
    failed = path.error is not None and path.error.cause is not Cause.TIMEOUT
    return failed or path.warns_of(Cause.SKIPPED_TRACK)
