"""A recorder, a backup or an edge: pulling from the ingest, and turning from one ingest to the next.

After a failed pull MediaMTX waits a fixed 5 s. So the ingest is probed: a puller turns to a new one when it has video,
and a failed pull is started afresh as soon as it would succeed. A recorder keeps its old pull until the new one has
begun a segment, which takes a keyframe.
"""

import math
from dataclasses import dataclass, replace

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import MediaPath, Observations, Seen, State, Step, spare_path
from headend.agent.reconcile.sources import peer_source

TURN_PATIENCE_SECONDS = 10.0  # with no video from either ingest, how long the turn waits for a probe
OVERLAP_SECONDS = 30.0  # the longest that two pulls record side by side
RESTART_GAP_SECONDS = 5.0
AUDIENCE_SECONDS = 30.0  # an edge counts as watched for this long after a viewer came


@dataclass(frozen=True, slots=True)
class _Pull:
    ingest: str
    name: str
    path: MediaPath


class Pulling:
    def __init__(self) -> None:
        self._address = ("", "")
        self._url = ""
        self._url_error = "has no RTSP address yet"
        self._pull: _Pull | None = None
        self._outgoing: _Pull | None = None
        self._told_time = 0.0  # when the address last changed
        self._overlap_end = math.inf
        self._restart_time = -math.inf

    def step(self, duty: DesiredStream, seen: Observations, now: float) -> Step:
        if (duty.ingest_url, duty.peer_key) != self._address:
            self._take_address(duty, now)
        on_demand = duty.recording is None
        watched = not on_demand or now - seen.viewers.get(duty.name, -math.inf) < AUDIENCE_SECONDS
        wanted = _Pull(duty.ingest, duty.name, MediaPath(self._url, on_demand, duty.recording))
        if self._url:
            self._turn(wanted, watched, seen, now)
        if self._pull is None:
            return Step(State.FAILING, f"ingest {duty.ingest}: {self._url_error}")
        if watched:
            self._restart(self._pull, seen, now)
        self._end_overlap(self._pull, seen, now)
        return self._outcome(duty, self._pull, watched, seen)

    def _take_address(self, duty: DesiredStream, now: float) -> None:
        self._address, self._told_time = (duty.ingest_url, duty.peer_key), now
        try:
            self._url = peer_source(duty.ingest_url, duty.name, duty.peer_key)
        except ValueError as error:
            self._url, self._url_error = "", str(error)

    def _turn(self, wanted: _Pull, watched: bool, seen: Observations, now: float) -> None:
        if self._pull is None:
            self._pull = wanted
            return
        if self._outgoing is not None and replace(self._outgoing.path, attempt=0) == wanted.path:
            self._pull, self._outgoing = self._outgoing, None  # the move was called off
        if replace(self._pull.path, attempt=0) == wanted.path:
            self._pull = replace(self._pull, ingest=wanted.ingest)
            return
        working = next((pull for pull in (self._outgoing, self._pull) if pull and _seen(pull, seen).ready), None)
        probe = seen.probes.get(self._url)
        has_video = self._url == self._pull.path.source or (probe is not None and not probe.error)
        if not has_video and (working or (watched and now - self._told_time < TURN_PATIENCE_SECONDS)):
            return
        self._outgoing = working if wanted.path.recording else None
        if self._outgoing is not None and self._outgoing.name == wanted.name:
            wanted = replace(wanted, name=spare_path(wanted.name))
        self._pull, self._overlap_end, self._restart_time = wanted, math.inf, -math.inf

    def _restart(self, pull: _Pull, seen: Observations, now: float) -> None:
        path, probe = _seen(pull, seen), seen.probes.get(pull.path.source)
        would_succeed = path.error and probe is not None and not probe.error and probe.time > path.error_time
        if would_succeed and now - self._restart_time >= RESTART_GAP_SECONDS:
            self._pull = replace(pull, path=replace(pull.path, attempt=pull.path.attempt + 1))
            self._restart_time = now

    def _end_overlap(self, pull: _Pull, seen: Observations, now: float) -> None:
        if self._outgoing is not None and _seen(pull, seen).ready:
            self._overlap_end = min(self._overlap_end, now + OVERLAP_SECONDS)
            if pull.name in seen.written or now >= self._overlap_end or not _seen(self._outgoing, seen).ready:
                self._outgoing = None

    def _outcome(self, duty: DesiredStream, pull: _Pull, watched: bool, seen: Observations) -> Step:
        pulls = [pull] if self._outgoing is None else [self._outgoing, pull]
        paths, newest = {each.name: each.path for each in pulls}, _seen(pull, seen)
        turning = pull.path.source != self._url
        probe = self._url if turning or (watched and newest.error) else ""
        awaited = pull.name if self._outgoing is not None else ""
        for each in pulls:
            if (path := _seen(each, seen)).ready:
                return Step(State.LIVE, "", paths, path.inbound_bytes, each.ingest, probe=probe, awaits_segment=awaited)
        error = self._url_error if not self._url else "" if turning else newest.error
        if (answer := seen.probes.get(probe)) is not None:
            error = answer.error or error
        if not watched and self._url:
            return Step(State.IDLE, "", paths)
        state = State.FAILING if error else State.STARTING if turning or duty.recording else State.IDLE
        return Step(state, error and f"ingest {duty.ingest}: {error}", paths, probe=probe)


def _seen(pull: _Pull, seen: Observations) -> Seen:
    return seen.of(pull.name, pull.path)
