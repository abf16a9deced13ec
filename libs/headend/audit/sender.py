"""Sends audit records to inventory, for a process that has no database.

A call waits a moment for its record to be stored, and then goes on without: an outage of inventory must not keep people
from their video. A record that is late waits in memory, and is written to the process's log too, in case the process
ends first.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import islice

from google.protobuf.json_format import MessageToJson

from headend.audit.records import MAX_RECORDS_PER_CALL
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError
from headend.tasks.retries import Backoff, ErrorLog, retry
from headend.v1.audit_pb2 import AppendAuditRecordsRequest, AuditRecord

log = logging.getLogger(__name__)

MAX_WAITING_RECORDS = 10_000
WAIT_SECONDS = 2.0
REPEAT_SECONDS = 600
PAUSE = Backoff(0.5, 10)

Send = Callable[[AppendAuditRecordsRequest], Awaitable[object]]  # raises RefusalError


def next_batch(records: Iterable[AuditRecord]) -> AppendAuditRecordsRequest:
    """Return a request with as many of the first records as one call takes."""
    request, size = AppendAuditRecordsRequest(), 0
    for record in islice(records, MAX_RECORDS_PER_CALL):
        request.records.append(record)
        if (size := size + record.ByteSize()) > CHUNK_BYTES:
            break
    request.send_time.GetCurrentTime()
    return request


class AuditSender:
    """Delivers records in order, while `run` goes on. Without `send`, they go to the process's log alone."""

    def __init__(self, send: Send | None = None) -> None:
        self._send = send
        self._waiting: deque[tuple[AuditRecord, asyncio.Event]] = deque()
        self._added = asyncio.Event()
        self._failing = False
        self._recent: dict[bytes, float] = {}  # when each was recorded, oldest first

    async def record(self, record: AuditRecord) -> None:
        """Return once the record is stored, or has been logged because that takes too long."""
        stored = asyncio.Event()
        if self._send and len(self._waiting) < MAX_WAITING_RECORDS:
            self._waiting.append((record, stored))
            self._added.set()
            if not self._failing:
                with suppress(TimeoutError):
                    await asyncio.wait_for(stored.wait(), WAIT_SECONDS)
        if not stored.is_set():
            self._failing = bool(self._waiting)
            text = MessageToJson(record, preserving_proto_field_name=True, indent=None)
            log.log(logging.WARNING if self._send else logging.INFO, "audit record, not in inventory: %s", text)

    async def record_unless_repeated(self, record: AuditRecord) -> None:
        """Record it unless the same was recorded lately: pages poll, and a download comes as many range requests."""
        alike = AuditRecord(actor=record.actor, action=record.action, streams=record.streams, details=record.details)
        alike.target = record.target
        key, now, recent = alike.SerializeToString(deterministic=True), time.monotonic(), self._recent
        while recent and (len(recent) > MAX_WAITING_RECORDS or next(iter(recent.values())) < now - REPEAT_SECONDS):
            del recent[next(iter(recent))]
        if key not in recent:
            recent[key] = now
            await self.record(record)

    async def run(self) -> None:
        errors = ErrorLog(log, "audit records wait for inventory: %s")

        def failed(error: Exception) -> None:
            errors(error)
            self._failing = True

        while True:
            await self._added.wait()
            self._added.clear()
            while self._waiting:
                await retry(self._send_some, on=RefusalError, pause=PAUSE, on_error=failed)
                self._failing = False
                errors.clear()

    async def _send_some(self) -> None:
        assert self._send
        request = next_batch(record for record, _ in self._waiting)
        await self._send(request)
        for _ in request.records:
            self._waiting.popleft()[1].set()
