"""The token that the agent calls with: the one that it was given, or its own, kept in the data folder."""

import asyncio
from dataclasses import replace

from headend.agent.component import Component
from headend.agent.control.data_folder import write_private
from headend.agent.settings import Settings, StartError
from headend.client import join, new_streamer_token
from headend.rpc.tokens import JOIN_PREFIX, valid_token


class Credentials(Component):
    """Chooses the agent's token, and provides the targets of inventory and the renderer that carry it.

    With a join token, the agent makes a token of its own and saves it before it joins, so a crash cannot lose it.
    """

    def __init__(self, settings: Settings) -> None:
        self._name = settings.name
        self._file = settings.data / "token"
        token = settings.inventories[0].token
        self._join_token = token if token.startswith(JOIN_PREFIX) else ""
        self.usable = asyncio.Event()  # until then, every call would be refused
        if self._join_token and not self._file.exists():
            token = new_streamer_token()
            write_private(self._file, f"{token}\n".encode(), durable=True)
        else:
            if self._join_token or (not token and self._file.exists()):
                token = self._saved()
            self.usable.set()
        self.inventories = tuple(replace(target, token=token) for target in settings.inventories)
        self.renderers = tuple(replace(target, token=token) for target in settings.renderers)

    async def run(self) -> None:
        """Join the cluster, if the agent was given a join token."""
        if self._join_token:
            await join(self._name, self.inventories, self._join_token)
            self.usable.set()

    def _saved(self) -> str:
        try:
            return valid_token(self._file.read_text("utf-8-sig", "replace"))
        except ValueError as error:
            raise StartError(f"cannot use {self._file}: it {error}. Remove it to join again") from None
