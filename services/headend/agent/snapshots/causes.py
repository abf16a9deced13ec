"""Says to a viewer why a stream has no picture. Pure."""

import re

from headend.agent.reconcile.paths import State
from headend.agent.reconcile.reconciler import Status

_SOURCE = re.compile(r"(?:^|(?<=; ))source \d+ \(\S*\): ")
_CERTIFIED_NAMES = re.compile(r"(?<=is not trusted) \(.*?\)(?=: )")  # MediaMTX's reason lists the source's host names
_ADDRESS = re.compile(r"\w+://\S+|\[[0-9A-Fa-f:.%]+\](:\d+)?|\b\d+(\.\d+){3}(:\d+)?|\b[\w.-]+:\d{2,5}\b|(?<!\S)/\S+")


def why_no_video(status: Status | None) -> str:
    """Return why a stream has no video, or "" if it has. It names no address of a source and no path of a file."""
    if status is None or status.state is State.STARTING:
        return "it is starting"
    if status.state is State.LIVE or status.not_recording:
        return ""
    return _ADDRESS.sub("…", _CERTIFIED_NAMES.sub("", _SOURCE.sub("", status.error))) or "it is not running"
