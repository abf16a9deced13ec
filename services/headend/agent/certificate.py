"""Keeps the certificate of the media ports current.

MediaMTX reads a copy that holds the chain and the key in one file. The copy is replaced only by a pair that belongs
together and has stopped changing, so a renewal that is half written is never served, also if MediaMTX restarts then.
"""

import asyncio
import codecs
import logging
import ssl
from pathlib import Path

from headend.agent.component import Component
from headend.agent.mediamtx.reserved_file import replace_in_reserve
from headend.agent.settings import Settings, StartError
from headend.rpc.tls import Tls
from headend.tasks.retries import repeat

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0  # a renewal takes two looks, and MediaMTX ignores a change within a second of the last


class Certificate(Component):
    """Follows `--media-cert` and `--media-key`. Raises StartError if they cannot be used at the start.

    `context` is for the agent's own listener, and is None on a machine without TLS.
    """

    def __init__(self, settings: Settings) -> None:
        self._cert, self._key, self._copy = settings.media_cert, settings.media_key, settings.certificate_copy
        self._served = self._seen = b""
        self._problem = ""
        self.context: ssl.SSLContext | None = None
        if settings.tls:
            try:
                self._copy.parent.mkdir(mode=0o700, exist_ok=True)
                self._take_up(self._read())
            except (OSError, ValueError) as error:
                raise StartError(f"--media-cert and --media-key: {_said(error)}") from None
            self.context = self._current
            self.context.sni_callback = self._use_current

    async def run(self) -> None:
        if self.context is not None:
            await repeat(lambda: asyncio.to_thread(self.poll), pause=_PAUSE_SECONDS)

    def poll(self) -> None:
        """Look at the files once, and take up a new pair that was also there at the last look."""
        try:
            earlier, self._seen = self._seen, self._read()
            if self._served != self._seen == earlier:
                self._take_up(self._seen)
                log.info("serving the renewed certificate in %s", self._cert)
            self._problem = ""
        except (OSError, ValueError) as error:
            if self._problem != (problem := _said(error)):
                log.warning("keeping the certificate in use: %s", problem)
            self._problem = problem

    def _read(self) -> bytes:
        files: dict[Path, None] = dict.fromkeys(filter(None, (self._cert, self._key)))  # one file may hold both
        return b"\n".join(file.read_bytes().removeprefix(codecs.BOM_UTF8) for file in files) + b"\n"

    def _take_up(self, pair: bytes) -> None:
        context = Tls(None, self._cert, self._key).web_context
        if self._read() != pair:
            raise ValueError("the files are being written")
        replace_in_reserve(self._copy, pair)
        self._served, self._current = pair, context

    def _use_current(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        connection.context = self._current


def _said(error: Exception) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
