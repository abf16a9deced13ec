"""Connects healing and moving to the agent's loop and to its archive server."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from aiohttp import web

from headend.agent.archive import Archives
from headend.agent.component import Component
from headend.agent.reconcile.paths import Observations
from headend.agent.replication.checksums import Checksums
from headend.agent.replication.copier import Copier
from headend.agent.replication.healing import Healing
from headend.agent.replication.moving import Moving
from headend.client import Config, Update
from headend.rpc.channel import Target
from headend.v1.renderer_pb2 import StreamConfig


class Replication(Component):
    """Heals this machine's copies, reports those that are incomplete, and adds the routes for copying."""

    def __init__(
        self, archives: Archives, name: str, renderers: Sequence[Target], kbps: int, changed: Callable[[], None]
    ) -> None:
        copier = Copier(archives, kbps)
        self._config = Config()
        self._healing = Healing(archives, copier, changed)
        archives.routes += [
            web.get("/v1/checksum", Checksums(archives, self._served).handle, allow_head=False),
            web.post("/v1/move", Moving(name, renderers, copier).handle),
        ]

    async def run(self) -> None:
        await self._healing.run()

    def configure(self, update: Update) -> None:
        self._config = update.config
        self._healing.configure(update)

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, copy_warnings=dict(self._healing.warnings))

    def _served(self, name: str) -> StreamConfig | None:
        stream = self._config.streams.get(name)
        return stream if stream and stream.serve_archive else None
