"""Finds the files that have arrived in, or gone from, the watched containers of local stores.

It polls, since a network file system sends no events for the writes of other machines.
"""

import logging
import time
from collections.abc import Mapping
from functools import partial
from urllib.parse import quote

from headend.operations.blobstores.local import LocalStore
from headend.operations.blobstores.names import is_path
from headend.operations.blobstores.store import Key
from headend.operations.blobstores.threads import run_read
from headend.operations.engine.admission import accept
from headend.operations.errors import OperationError
from headend.operations.notifications import CREATED, DELETED, notification
from headend.operations.storage.blob_changes import Reported, note_reported, reported_files
from headend.operations.storage.operation_store import OperationStore
from headend.rpc.refusal import RefusalError
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import ErrorLog, repeat

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 5.0
_AT_ONCE = 200
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".crdownload", ".aspx", ".aspera-ckpt")


class FolderWatch:
    """Watches one container. Every worker may, since all give one change the same id."""

    def __init__(self, operations: OperationStore, store: LocalStore, container: str) -> None:
        self._operations, self._store, self._container = operations, store, container
        self._uri = store.named(Key(container, ""))
        self._unsettled: dict[str, tuple[str, float]] = {}  # by path: the version, and when it was first seen
        self._log_once = ErrorLog(log, f"cannot watch {self._uri} for now: %s")

    async def run(self) -> None:
        await repeat(
            self.scan,
            on=(OperationError, DatabaseDownError, RefusalError),
            pause=min(self._store.settle_seconds / 2, _LONGEST_PAUSE_SECONDS),
            on_error=self._log_once,
        )

    async def scan(self) -> None:
        """Reports each file that has changed, and has then stayed the same for the store's `settle_seconds`.

        A container that is not there is an error, so a disk that failed to mount reports no deletes.
        """
        reported = await self._operations.database.read(partial(reported_files, container=self._uri))
        changes = await run_read(self._store, self._changes, reported)
        now, earlier = time.monotonic(), self._unsettled
        self._unsettled = {
            path: earlier[path] if path in earlier and earlier[path][0] == version else (version, now)
            for path, version in changes.items()
        }
        settled = [
            (path, Reported(version, reported.get(path, Reported()).reports + 1))
            for path, (version, since) in sorted(self._unsettled.items())
            if now - since >= self._store.settle_seconds
        ]
        for start in range(0, len(settled), _AT_ONCE):
            await self._report(dict(settled[start : start + _AT_ONCE]))
        self._log_once.clear()

    def _changes(self, reported: Mapping[str, Reported]) -> dict[str, str]:
        """Returns the version of each file that differs from its last report, which is empty for one that is gone."""
        found = dict.fromkeys(reported, "") | self._store.versions(self._container)
        return {
            path: version
            for path, version in found.items()
            if version != reported.get(path, Reported()).version and _is_delivery(path)
        }

    async def _report(self, files: Mapping[str, Reported]) -> None:
        """Stores the operations first: after a crash they are made again, and are then duplicates."""
        requests = [
            (notification(CREATED if state.version else DELETED, self._uri, [*state], f"{self._uri}/{quote(path)}"), "")
            for path, state in files.items()
        ]
        self._operations.check_room()
        await accept(self._operations, requests)
        await self._operations.database.write(partial(note_reported, container=self._uri, files=files))


def _is_delivery(path: str) -> bool:
    """Leaves out the names under which programs write a file before they rename it, and those that no URI can name."""
    return "/." not in f"/{path}" and not path.lower().endswith(_UNFINISHED) and is_path(path)
