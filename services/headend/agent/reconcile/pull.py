"""A recorder, a backup or an edge: pulling from the ingest, and switching from one ingest to the next.

After a failed pull MediaMTX waits a fixed 5 s. So the ingest is probed: a pull switches to a new ingest when that has
video, and a failed pull is restarted as soon as it would succeed. A recorder keeps its old pull until the new one has
begun a segment, which takes a keyframe. A pull that is connected and gives no frames is started again.

A stream with a standby is pulled from the agent's own switch, which then has the place of an ingest that never moves.
"""

import math
from dataclasses import dataclass, replace

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.errors import Cause, MediaError
from headend.agent.reconcile.paths import (
    NO_FRAME_SECONDS,
    MediaPath,
    Observations,
    ObservedPath,
    State,
    StreamPlan,
    SwitchReport,
    alternate_path,
)
from headend.agent.reconcile.sources import peer_source

SWITCH_TIMEOUT_SECONDS = 10.0  # with no video from either ingest, how long a switch waits for a probe
OVERLAP_SECONDS = 30.0  # the longest that two pulls record side by side
RESTART_GAP_SECONDS = 5.0
VIEWER_TIMEOUT_SECONDS = 30.0  # an edge counts as watched for this long after a viewer came
_STALLED = f"no video frame has come from it for {NO_FRAME_SECONDS:g} s"
_NO_REPORT = SwitchReport()
_ERROR_BY_CAUSE = {
    Cause.PASSWORD_REFUSED: "it refuses the key",
    Cause.NOT_FOUND: "it has no video",
    Cause.CERTIFICATE: "its certificate is not trusted: check it, and --media-ca",
}


@dataclass(frozen=True, slots=True)
class _Pull:
    """One MediaMTX path that pulls from one ingest."""

    ingest: str
    name: str
    path: MediaPath
    through_switch: bool


class PullReconciler:
    """Keeps one stream pulled from its ingest. During a switch, a recorder has a second, outgoing pull."""

    def __init__(self) -> None:
        self._address = ("", "")
        self._url = ""
        self._url_error = "has no RTSP address yet"
        self._pull: _Pull | None = None
        self._outgoing: _Pull | None = None
        self._address_time = 0.0  # when the address last changed
        self._overlap_end = math.inf
        self._restart_time = -math.inf
        self._stalled = False  # the pull was restarted for lack of frames, and none has come since

    def step(self, desired: DesiredStream, observed: Observations, now: float) -> StreamPlan:
        """Advance to `now`, and return the stream's paths and state."""
        address = observed.switch_url if desired.standby_wanted else desired.ingest_url
        if (address, desired.peer_key) != self._address:
            self._set_address(address, desired, now)
        on_demand = desired.recording is None
        watched = not on_demand or now - observed.viewers.get(desired.name, -math.inf) < VIEWER_TIMEOUT_SECONDS
        path = MediaPath(self._url, on_demand, desired.recording, from_peer=True)
        wanted = _Pull(desired.ingest, desired.name, path, desired.standby_wanted)
        if self._url:
            self._switch(wanted, watched, observed, now)
        if self._pull is None:
            return StreamPlan(State.FAILING, f"ingest {desired.ingest}: {self._url_error}")
        if watched:
            self._restart(self._pull, observed, now)
        self._end_overlap(self._pull, observed, now)
        return self._stream_plan(desired, self._pull, watched, observed)

    def _set_address(self, address: str, desired: DesiredStream, now: float) -> None:
        self._address, self._address_time = (address, desired.peer_key), now
        try:
            self._url = peer_source(address, desired.name, desired.peer_key)
        except ValueError as error:
            self._url, self._url_error = "", str(error)

    def _switch(self, wanted: _Pull, watched: bool, observed: Observations, now: float) -> None:
        """Make `wanted` the current pull, unless its ingest has no video yet and waiting for it is better."""
        if self._pull is None:
            self._pull = wanted
            return
        if self._outgoing is not None and replace(self._outgoing.path, attempt=0) == wanted.path:
            self._pull, self._outgoing = self._outgoing, None  # the move was called off
        if replace(self._pull.path, attempt=0) == wanted.path:
            self._pull = replace(self._pull, ingest=wanted.ingest)
            return
        working = next((pull for pull in (self._outgoing, self._pull) if pull and _works(pull, observed)), None)
        probe = observed.probes.get(self._url)
        has_video = self._url == self._pull.path.source or (probe is not None and not probe.error)
        if not has_video and (working or (watched and now - self._address_time < SWITCH_TIMEOUT_SECONDS)):
            return
        self._outgoing = working if wanted.path.recording else None
        if self._outgoing is not None and self._outgoing.name == wanted.name:
            wanted = replace(wanted, name=alternate_path(wanted.name))
        self._pull, self._overlap_end, self._restart_time = wanted, math.inf, -math.inf
        self._stalled = False

    def _restart(self, pull: _Pull, observed: Observations, now: float) -> None:
        """Restart a failed pull once a later probe has found video, and one that stalls or discards a track."""
        path, probe = _observed(pull, observed), observed.probes.get(pull.path.source)
        would_succeed = path.error and probe is not None and not probe.error and probe.time > path.error.time
        stalled = path.ready and path.video.stalled
        self._stalled = stalled or (self._stalled and not path.video.flowing)
        # The switch ends a silent pull itself, and keeps its viewers until then.
        broken = (stalled and not pull.through_switch) or path.warns_of(Cause.TRACK_DISCARDED)
        if (would_succeed or broken) and now - self._restart_time >= RESTART_GAP_SECONDS:
            self._pull = replace(pull, path=replace(pull.path, attempt=pull.path.attempt + 1))
            self._restart_time = now

    def _end_overlap(self, pull: _Pull, observed: Observations, now: float) -> None:
        """Drop the outgoing pull once the new one records, the overlap times out, or the outgoing one fails."""
        if self._outgoing is not None and _observed(pull, observed).ready:
            self._overlap_end = min(self._overlap_end, now + OVERLAP_SECONDS)
            video = _observed(pull, observed).video
            records = pull.name in observed.written and video.flowing and not video.awaits_disk
            if records or now >= self._overlap_end or not _works(self._outgoing, observed):
                self._outgoing = None

    def _stream_plan(self, desired: DesiredStream, pull: _Pull, watched: bool, observed: Observations) -> StreamPlan:
        pulls = [pull] if self._outgoing is None else [self._outgoing, pull]
        paths, newest = {each.name: each.path for each in pulls}, _observed(pull, observed)
        switching = pull.path.source != self._url
        probe = self._url if switching or (watched and newest.error) else ""
        awaited = pull.name if self._outgoing is not None else ""
        switch = observed.switches.get(desired.name, _NO_REPORT)
        for each in pulls:
            if (path := _observed(each, observed)).ready and path.video.flowing:
                ingest = switch.taken if each.through_switch else each.ingest
                live = StreamPlan(State.LIVE, "", paths, path.inbound_bytes, ingest, probe=probe)
                return replace(live, awaits_segment=awaited, output=each.name)
        error = self._url_error if not self._url else "" if switching or newest.error is None else _said(newest.error)
        if (answer := observed.probes.get(probe)) is not None:
            error = answer.error or error
        if not error and (newest.video.stalled or self._stalled):
            error = _STALLED
        if not watched and self._url and not (newest.ready and newest.readers):
            return StreamPlan(State.IDLE, "", paths)
        expected = switching or desired.recording or newest.ready
        state = State.FAILING if error else State.STARTING if expected else State.IDLE
        if error:
            error = (
                _said_of_both(desired, switch, error) if desired.standby_wanted else f"ingest {desired.ingest}: {error}"
            )
        return StreamPlan(state, error, paths, probe=probe, awaits_segment=awaited)


def _said_of_both(desired: DesiredStream, switch: SwitchReport, otherwise: str) -> str:
    peers = {"ingest": desired.ingest, "standby": desired.standby}
    return "; ".join(f"{role} {name}: {switch.errors.get(name) or otherwise}" for role, name in peers.items() if name)


def _said(error: MediaError) -> str:
    return _ERROR_BY_CAUSE.get(error.cause, error.text.replace("the camera", "the ingest"))


def _works(pull: _Pull, observed: Observations) -> bool:
    path = _observed(pull, observed)
    return path.ready and not path.video.stalled


def _observed(pull: _Pull, observed: Observations) -> ObservedPath:
    return observed.of(pull.name, pull.path)
