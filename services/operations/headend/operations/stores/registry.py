"""The stores that are configured, by name."""

from pathlib import Path

from aiohttp import web


class StoresFileError(Exception):
    """The file of stores cannot be used."""


class Stores:
    def routes(self) -> list[web.RouteDef]:
        return []


def open_stores(file: Path | None, local_folder: Path, public_url: str) -> Stores:
    return Stores()
