"""An ingest: which of its sources to use, and how it is doing.

Sources are tried in order. One that works is kept until it fails, also when a better one may be back, since finding
out would interrupt every viewer and recorder.
"""

import math

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import MediaPath, Observations, ObservedPath, State, StreamPlan, input_path
from headend.agent.reconcile.sources import media_source
from headend.model.stream import PUBLISH_SOURCE
from headend.model.urls import redacted_source

PUSH_TIMEOUT_SECONDS = 10.0  # how long an encoder is waited for before the next source is tried
PULL_TIMEOUT_SECONDS = 20.0  # for a source that gives neither video nor an error
RETRY_SECONDS = 5.0  # no source is tried more often


class IngestReconciler:
    """Chooses the source of one ingested stream, and remembers why the others failed."""

    def __init__(self) -> None:
        self._sources: tuple[str, ...] = ()
        self._urls: dict[str, str] = {}  # the usable sources, in order, and what MediaMTX is given for each
        self._errors: dict[str, str] = {}
        self._tried: dict[str, float] = {}
        self._current = ""
        self._since = 0.0
        self._worked = False

    def step(self, desired: DesiredStream, observed: Observations, now: float) -> StreamPlan:
        """Advance to `now`, and return the stream's paths and state."""
        if desired.sources != self._sources:
            self._set_sources(desired.sources, now)
        if not self._urls:
            return StreamPlan(State.FAILING, self._error_summary() or "it has no source")
        name, path = self._source_path(desired)
        self._choose(name, observed.of(name, path), observed.encoders.get(desired.name, -math.inf), now)
        name, path = self._source_path(desired)
        paths, source_path = {name: path}, observed.of(name, path)
        output_path = source_path
        if desired.transcode is not None:
            # The attempt tells it from a pushed stream's own path, so that an encoder which holds that is dropped.
            paths[desired.name] = MediaPath(recording=desired.recording, attempt=1)
            output_path = observed.of(desired.name, paths[desired.name])
        transcoding = desired.transcode is not None and source_path.ready
        if source_path.ready and output_path.ready:
            return StreamPlan(State.LIVE, "", paths, output_path.inbound_bytes, transcoding=transcoding)
        error = observed.transcoder_errors.get(desired.name, "") if source_path.ready else self._error_summary()
        return StreamPlan(State.FAILING if error else State.STARTING, error, paths, transcoding=transcoding)

    def _source_path(self, desired: DesiredStream) -> tuple[str, MediaPath]:
        """Return the name and settings of the path that receives the current source."""
        if desired.transcode is not None:
            return input_path(desired.name), MediaPath(self._urls[self._current])
        return desired.name, MediaPath(self._urls[self._current], recording=desired.recording)

    def _set_sources(self, sources: tuple[str, ...], now: float) -> None:
        skipped = self._better_than_current()
        self._sources, self._urls, self._errors = sources, {}, {}
        for source in sources:
            try:
                self._urls[source] = media_source(source)
            except ValueError as error:
                self._errors[source] = str(error)
        self._tried = {source: time for source, time in self._tried.items() if source in self._urls}
        # An edit that puts a new source ahead of the one in use asks for that source.
        if self._current not in self._urls or self._better_than_current() - skipped:
            self._switch_to(next(iter(self._urls), ""), now)

    def _better_than_current(self) -> set[str]:
        order = list(self._urls)
        return set(order[: order.index(self._current)] if self._current in order else ())

    def _choose(self, name: str, source_path: ObservedPath, encoder_time: float, now: float) -> None:
        """Switch to a waiting encoder, keep a source that works, or go on from one that has failed."""
        pulling = self._current != PUBLISH_SOURCE
        encoder_waits = pulling and PUBLISH_SOURCE in self._urls and encoder_time > self._since
        if encoder_waits and (not source_path.ready or PUBLISH_SOURCE in self._better_than_current()):
            self._switch_to(PUBLISH_SOURCE, now)
        elif source_path.ready:
            self._errors = {source: error for source, error in self._errors.items() if source not in self._urls}
            self._since, self._worked = now, True
        elif error := self._failure(name, source_path, now):
            self._errors[self._current] = error
            order = list(self._urls)
            after = 0 if self._worked else order.index(self._current) + 1
            others = [source for source in order[after:] + order[:after] if source != self._current]
            if others and now - self._tried.get(others[0], -math.inf) >= RETRY_SECONDS:
                self._switch_to(others[0], now)

    def _failure(self, name: str, source_path: ObservedPath, now: float) -> str:
        """Return why the current source, which has no video, counts as failed, or "" if it may still start."""
        if self._current == PUBLISH_SOURCE:
            return f"no encoder is pushing to {name}" if now - self._since >= PUSH_TIMEOUT_SECONDS else ""
        if source_path.error is not None:
            return source_path.error.text
        return "no video has come" if now - self._since >= PULL_TIMEOUT_SECONDS else ""

    def _switch_to(self, source: str, now: float) -> None:
        self._current, self._since, self._worked = source, now, False
        self._tried[source] = now

    def _error_summary(self) -> str:
        return "; ".join(
            f"source {number} ({redacted_source(source)}): {self._errors[source]}"
            for number, source in enumerate(self._sources, 1)
            if source in self._errors
        )
