"""Follows the renderer's config."""

import asyncio
from collections.abc import Callable

from headend.agent.component import Component
from headend.agent.control.desired_config import DesiredConfig
from headend.client import Watch


class ConfigFollower(Component):
    """Passes each config from the renderer to `desired`, then calls `received`. It starts once the token is usable."""

    def __init__(
        self, watch: Watch, token_usable: asyncio.Event, desired: DesiredConfig, received: Callable[[], None]
    ) -> None:
        self._watch, self._token_usable, self._desired, self._received = watch, token_usable, desired, received

    async def run(self) -> None:
        await self._token_usable.wait()
        async for update in self._watch:
            self._desired.update(update)
            self._received()
