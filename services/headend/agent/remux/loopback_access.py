"""The URLs at which one ffmpeg reads from and publishes to this machine's MediaMTX."""

import secrets

from headend.agent.reconcile.access import FfmpegKey
from headend.agent.reconcile.paths import input_path


class LoopbackAccess:
    """Gives each run of ffmpeg a key of its own, for one stream, and takes it back once ffmpeg has connected.

    ffmpeg takes an RTSP password only on its command line, which other users of the machine can read. MediaMTX checks
    it only when a session begins.
    """

    def __init__(self, address: str, stream: str, valid: set[FfmpegKey]) -> None:
        self._address, self._valid = address, valid
        self._key = FfmpegKey(stream, "")

    @property
    def stream(self) -> str:
        return self._key.stream

    @property
    def input_url(self) -> str:
        return self._url(input_path(self._key.stream))

    @property
    def output_url(self) -> str:
        return self._url(self._key.stream)

    def grant(self) -> None:
        self._key = FfmpegKey(self._key.stream, secrets.token_hex(16))
        self._valid.add(self._key)

    def revoke(self) -> None:
        self._valid.discard(self._key)

    def _url(self, path: str) -> str:
        return f"rtsp://ffmpeg:{self._key.secret}@{self._address}/{path}"
