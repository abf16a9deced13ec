"""Keeps an ingest recording for a while after a recorder has taken over.

The renderer has an ingest write whenever no recorder does. The overlap covers a recorder that has not had its first
keyframe yet, and lets one that comes and goes leave a single unbroken recording on the ingest.
"""

import math
from dataclasses import replace

from headend.agent.reconcile.desired import DesiredStream, Recording

OVERLAP_SECONDS = 15.0


class RecordingOverlap:
    """Remembers how and when one ingest was last told to record."""

    def __init__(self) -> None:
        self._recording: Recording | None = None
        self._end = -math.inf

    def extend(self, desired: DesiredStream, now: float) -> DesiredStream:
        """Return the stream as it should run. Recording that is switched off ends at once."""
        if desired.recording is not None or not desired.recorded_elsewhere or desired.config_error:
            self._recording, self._end = desired.recording, now + OVERLAP_SECONDS
        elif self._recording is not None and now < self._end:
            return replace(desired, recording=self._recording)
        return desired
