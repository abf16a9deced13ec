"""Works on the folder of segments that a locator publishes, which lies beside the media."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from headend.operations.blobstores.blobs import Blob, Folder
from headend.operations.blobstores.store import LOCATORS_FOLDER, Alive
from headend.operations.errors import Code, OperationError

KEY = "aes.key"  # the name under which a playlist asks for the key. It is no file of the folder

T = TypeVar("T")

FOLDER = LOCATORS_FOLDER
_AT_ONCE = 4


async def delete_all(folder: Folder, alive: Alive) -> None:
    """Deletes every blob in a folder. A missing container is no error."""
    try:
        blobs = await folder.blobs()
    except OperationError as error:
        if error.code is Code.NOT_FOUND:
            return
        raise
    await for_each_concurrently(blobs, Blob.delete, alive)


async def for_each_concurrently(things: Iterable[T], work: Callable[[T], Awaitable[None]], alive: Alive) -> None:
    """Calls `work` on a few things at a time, since a film has thousands of segments and a store can be far away."""
    left = iter(things)

    async def work_through() -> None:
        for thing in left:
            await work(thing)
            alive()

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_AT_ONCE):
                tasks.create_task(work_through())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
