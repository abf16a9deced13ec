"""An ingest: which of its sources to use, and how it is doing.

Sources are tried in order. One that works is kept until it fails, also when a better one may be back, since finding
out would interrupt every viewer and recorder.
"""

import math

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import MediaPath, Observations, Seen, State, Step, input_path
from headend.agent.reconcile.sources import media_source
from headend.model.stream import PUBLISH_SOURCE
from headend.model.urls import redacted_source

PUSH_PATIENCE_SECONDS = 10.0  # how long an encoder is waited for before the next source is tried
PULL_PATIENCE_SECONDS = 20.0  # for a source that gives neither video nor an error
ROUND_SECONDS = 5.0  # no source is tried more often


class Ingesting:
    def __init__(self) -> None:
        self._sources: tuple[str, ...] = ()
        self._urls: dict[str, str] = {}  # the usable sources, in order, and what MediaMTX is given for each
        self._errors: dict[str, str] = {}
        self._tried: dict[str, float] = {}
        self._current = ""
        self._since = 0.0
        self._worked = False

    def step(self, duty: DesiredStream, seen: Observations, now: float) -> Step:
        if duty.sources != self._sources:
            self._take_sources(duty.sources, now)
        if not self._urls:
            return Step(State.FAILING, self._complaint() or "it has no source")
        name, path = self._inlet(duty)
        self._choose(name, seen.of(name, path), seen.encoders.get(duty.name, -math.inf), now)
        name, path = self._inlet(duty)
        paths, inlet = {name: path}, seen.of(name, path)
        outlet = inlet
        if duty.transcode is not None:
            # The attempt tells it from a pushed stream's own path, so that an encoder which holds that is dropped.
            paths[duty.name] = MediaPath(recording=duty.recording, attempt=1)
            outlet = seen.of(duty.name, paths[duty.name])
        transcoding = duty.transcode is not None and inlet.ready
        if inlet.ready and outlet.ready:
            return Step(State.LIVE, "", paths, outlet.inbound_bytes, transcoding=transcoding)
        error = seen.transcoder_errors.get(duty.name, "") if inlet.ready else self._complaint()
        return Step(State.FAILING if error else State.STARTING, error, paths, transcoding=transcoding)

    def _inlet(self, duty: DesiredStream) -> tuple[str, MediaPath]:
        if duty.transcode is not None:
            return input_path(duty.name), MediaPath(self._urls[self._current])
        return duty.name, MediaPath(self._urls[self._current], recording=duty.recording)

    def _take_sources(self, sources: tuple[str, ...], now: float) -> None:
        passed_over = self._better_than_current()
        self._sources, self._urls, self._errors = sources, {}, {}
        for source in sources:
            try:
                self._urls[source] = media_source(source)
            except ValueError as error:
                self._errors[source] = str(error)
        self._tried = {source: time for source, time in self._tried.items() if source in self._urls}
        # An edit that puts a new source ahead of the one in use asks for that source.
        if self._current not in self._urls or self._better_than_current() - passed_over:
            self._turn_to(next(iter(self._urls), ""), now)

    def _better_than_current(self) -> set[str]:
        order = list(self._urls)
        return set(order[: order.index(self._current)] if self._current in order else ())

    def _choose(self, name: str, inlet: Seen, encoder_time: float, now: float) -> None:
        pulling = self._current != PUBLISH_SOURCE
        encoder_waits = pulling and PUBLISH_SOURCE in self._urls and encoder_time > self._since
        if encoder_waits and (not inlet.ready or PUBLISH_SOURCE in self._better_than_current()):
            self._turn_to(PUBLISH_SOURCE, now)
        elif inlet.ready:
            self._errors = {source: error for source, error in self._errors.items() if source not in self._urls}
            self._since, self._worked = now, True
        elif error := self._failure(name, inlet, now):
            self._errors[self._current] = error
            order = list(self._urls)
            after = 0 if self._worked else order.index(self._current) + 1
            others = [source for source in order[after:] + order[:after] if source != self._current]
            if others and now - self._tried.get(others[0], -math.inf) >= ROUND_SECONDS:
                self._turn_to(others[0], now)

    def _failure(self, name: str, inlet: Seen, now: float) -> str:
        if self._current == PUBLISH_SOURCE:
            return f"no encoder is pushing to {name}" if now - self._since >= PUSH_PATIENCE_SECONDS else ""
        return inlet.error or ("no video has come" if now - self._since >= PULL_PATIENCE_SECONDS else "")

    def _turn_to(self, source: str, now: float) -> None:
        self._current, self._since, self._worked = source, now, False
        self._tried[source] = now

    def _complaint(self) -> str:
        return "; ".join(
            f"source {number} ({redacted_source(source)}): {self._errors[source]}"
            for number, source in enumerate(self._sources, 1)
            if source in self._errors
        )
