"""Connects the viewer routes to the agent's config and to its archive server."""

import asyncio

from headend.agent.archive import Archives
from headend.agent.component import Component
from headend.agent.viewing.answers import Handler, viewer_routes
from headend.agent.viewing.sources import TimelineReader
from headend.client import Config, Update


class Viewing(Component):
    """Holds what the viewer routes share: the config, and the reader of the common timeline."""

    def __init__(self, archives: Archives) -> None:
        self.config = Config()
        self.reader = TimelineReader(archives.served)
        self._archives = archives

    def add_route(self, name: str, handler: Handler) -> None:
        """Serve `/v1/view/NAME`. Call it before the archives run. The handler may raise RefusedError."""
        self._archives.routes += viewer_routes(name, handler)

    def configure(self, update: Update) -> None:
        self.config = update.config

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            await self.reader.close()
