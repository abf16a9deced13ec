"""Keeps a streamer online, and tells inventory what it has and runs."""

import asyncio
import logging
import random
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b

import grpc

from headend.client.config import Config
from headend.client.replicas import Replicas, describe_rpc_error
from headend.client.report_connection import ReportConnection
from headend.client.report_limits import fit_details, shortened
from headend.model import bounds
from headend.model.names import valid_streamer_name
from headend.rpc.channel import Target, open_channel
from headend.tasks.retries import retry
from headend.tasks.supervision import race
from headend.v1.inventory_pb2 import ReportStatusRequest, ReportStatusResponse
from headend.v1.streamer_pb2 import (
    Archives,
    CleanupStatus,
    DeletionCount,
    Endpoints,
    Hardware,
    Load,
    StreamStatus,
    StreamStatuses,
)

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 0.5
SHORTEST_GAP_SECONDS = 0.05  # changes that come closer together share a report
RECONNECT_SECONDS = 300  # on average, so that the fleet spreads over replicas that have returned or been added
_FIRST_INTERVAL_SECONDS = 2.0
_SHORTEST_DEADLINE_SECONDS = 1.0
_SLOWEST_BYTES_PER_SECOND = 250_000
_REFUSED_CONTENT = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED)


def report_deadline(interval: float, replicas: int) -> float:
    """Return how many seconds a report may take.

    With several replicas it is one interval, which leaves time to reach another before the signal counts as lost. With
    one it is longer: giving up would only lose the place in a busy server's queue, and add to its load.
    """
    return max(interval if replicas > 1 else 4 * interval, _SHORTEST_DEADLINE_SECONDS)


class Reporter:
    """Sends a streamer's status to inventory. Keep `run()` going in a task, and call `update()` with what is known."""

    def __init__(
        self,
        streamer: str,
        inventories: Target | Sequence[Target],
        *,
        open_channel: Callable[[Target], grpc.aio.Channel] = open_channel,
    ) -> None:
        self._open_channel = open_channel
        self.streamer = valid_streamer_name(streamer)
        self.approved: bool | None = None  # unknown until inventory has answered
        self.duplicate = False  # another process reports under this name, so this one must run nothing
        # Inventory's clock in its latest answer, and `time.monotonic` as that came, both in microseconds.
        self.server_time: tuple[int, int] | None = None
        self._deletions_delivered: dict[str, DeletionCount] = {}
        self._inventories = Replicas("inventory", inventories, LONGEST_PAUSE_SECONDS)
        self._report = ReportStatusRequest(streamer=streamer, instance_id=secrets.token_hex(8))  # all but the lists
        self._archives: Archives | None = None
        self._streams: StreamStatuses | None = None
        self._lists_delivered = ""
        self._refusal = ""
        self._interval = _FIRST_INTERVAL_SECONDS
        self._changed = asyncio.Event()
        self._cluster_revision, self._revision_received = 0, asyncio.Event()

    @property
    def problem(self) -> str:
        """Why the last report did not arrive. Empty if it did."""
        return self._inventories.problem or self._refusal

    @property
    def wrong_cluster(self) -> bool:
        """Whether `problem` is that inventory serves another cluster than the one of the applied config."""
        return self._inventories.wrong_cluster

    @property
    def interval(self) -> float:
        """The seconds between reports, as inventory asks."""
        return self._interval

    async def next_cluster_revision(self) -> int:
        """Wait for inventory's next response that carries the cluster's revision, and return it.

        `run()` must be going.
        """
        self._revision_received.clear()
        await self._revision_received.wait()
        return self._cluster_revision

    def update(
        self,
        *,
        load: Load | None = None,
        hardware: Hardware | None = None,
        endpoints: Endpoints | None = None,
        archives: Iterable[str] | None = None,
        streams: Iterable[StreamStatus] | None = None,
        applied: Config | None = None,
        config_error: str | None = None,
        cleanup: CleanupStatus | None = None,
    ) -> None:
        """Set parts of the report. What is left out keeps its value.

        A change is reported at once, except that `load` and `cleanup` wait for the next report. A load is dropped when
        the roles in `streams` change, since it says nothing about the new ones. `config_error` says why the latest
        config is not applied, and "" takes that back.
        A stream's media and warnings are cut down to what inventory accepts.
        """
        report, before = self._report, self._report.SerializeToString()
        if hardware is not None:
            report.hardware.CopyFrom(hardware)
        if endpoints is not None:
            report.endpoints.CopyFrom(endpoints)
        if applied is not None:
            report.config_version, report.config_revision = applied.version, applied.revision
            report.cluster_id = applied.cluster_id
        if config_error is not None:
            report.config_error = shortened(config_error, bounds.MAX_ERROR_LENGTH)
        if archives is not None:
            self._archives = Archives(names=sorted(set(archives)))
        if streams is not None:
            earlier = _roles(self._streams)
            self._streams = StreamStatuses(entries=sorted(streams, key=lambda status: status.name))
            fit_details(self._streams)
            if _roles(self._streams) != earlier:
                report.ClearField("load")
        if archives is not None or streams is not None:
            lists = ReportStatusRequest(archives=self._archives, streams=self._streams)
            report.lists_version = blake2b(lists.SerializeToString(), digest_size=8).hexdigest()
        if report.SerializeToString() != before:
            self._changed.set()
        if load is not None:
            report.load.CopyFrom(load)
        if cleanup is not None:
            report.cleanup.CopyFrom(cleanup)

    async def run(self) -> None:
        """Report until cancelled, retrying through outages."""
        await retry(self._report_until_failure, on=grpc.aio.AioRpcError, pause=self._fail_over)

    async def _report_until_failure(self) -> None:
        clock = asyncio.get_running_loop().time
        inventory = ReportConnection(self._inventories.current, self._open_channel)
        try:
            reconnect_time = None
            while True:
                # A little early, at random, so that machines that started together drift apart.
                started, share = clock(), random.uniform(0.9, 1)
                await self._report_once(inventory)
                if reconnect_time is None:
                    reconnect_time = started + RECONNECT_SECONDS * random.uniform(0.5, 1.5)
                elif started >= reconnect_time and not self._changed.is_set():
                    inventory, reconnect_time = await self._reconnected(inventory), None
                await asyncio.sleep(SHORTEST_GAP_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(started + share * self._interval):
                        await self._changed.wait()
        finally:
            await inventory.close()

    async def _reconnected(self, present: ReportConnection) -> ReportConnection:
        """Try a new connection to any replica, just after a report. Return it if it works, and else the present one.

        The try ends after one interval, or when there is a change to report. So a frozen replica delays no report.
        """
        new = unused = ReportConnection(self._inventories.pick(), self._open_channel)
        heartbeat = ReportStatusRequest()
        heartbeat.CopyFrom(self._report)

        async def move() -> None:
            nonlocal unused
            await new.send(heartbeat, self._interval)
            self._inventories.move_to(new.target)
            unused = present

        try:
            await race(move(), self._changed.wait())
        except grpc.aio.AioRpcError as error:
            log.debug("not moving to the inventory at %s: %s", new.target.address, describe_rpc_error(error))
        except BaseException:
            await new.close()  # the caller closes only the present one
            raise
        await unused.close()
        return new if unused is present else present

    def _fail_over(self, error: Exception) -> float:
        assert isinstance(error, grpc.aio.AioRpcError)
        self.duplicate |= error.code() is grpc.StatusCode.ALREADY_EXISTS
        wrong_cluster = error.code() is grpc.StatusCode.FAILED_PRECONDITION
        return self._inventories.fail_over(describe_rpc_error(error), wrong_cluster=wrong_cluster)

    async def _report_once(self, inventory: ReportConnection) -> None:
        self._changed.clear()
        try:
            await self._send_report(inventory)
            self._refusal = ""
        except grpc.aio.AioRpcError as error:
            if error.code() not in _REFUSED_CONTENT:
                raise
            if self._refusal != (refusal := f"inventory refused the report: {describe_rpc_error(error)}"):
                log.error("%s", refusal)
            self._refusal = refusal
            # One bad value must not take a working machine offline.
            await self._send_heartbeat(inventory)

    async def _send_report(self, inventory: ReportConnection) -> None:
        """Send the report, with the lists of archives and streams only if inventory lacks their version."""
        with_lists = self._report.lists_version != self._lists_delivered
        request = ReportStatusRequest()
        if with_lists:
            request = ReportStatusRequest(archives=self._archives, streams=self._streams)
            self._lists_delivered = ""  # unknown, should the call fail
        request.MergeFrom(self._report)
        for total in request.cleanup.deletions:
            sent = self._deletions_delivered.get(total.reason, DeletionCount())
            if total.segments > sent.segments:
                segments, size = total.segments - sent.segments, total.size_bytes - sent.size_bytes
                request.new_deletions.add(reason=total.reason, segments=segments, size_bytes=size)
        response = await self._call(inventory, request)
        self._deletions_delivered = {total.reason: total for total in request.cleanup.deletions}
        self._lists_delivered = "" if response.resend_lists else request.lists_version
        if response.resend_lists and request.lists_version and not with_lists:
            self._changed.set()

    async def _send_heartbeat(self, inventory: ReportConnection) -> None:
        """Send the report without its lists or, if that is refused too, only the streamer's identity."""
        try:
            await self._call(inventory, self._report)
        except grpc.aio.AioRpcError as error:
            if error.code() not in _REFUSED_CONTENT:
                raise
            identity = ReportStatusRequest(streamer=self.streamer, instance_id=self._report.instance_id)
            identity.config_error = self._report.config_error  # a report without it would take it back
            await self._call(inventory, identity)

    async def _call(self, inventory: ReportConnection, request: ReportStatusRequest) -> ReportStatusResponse:
        deadline = report_deadline(self._interval, len(self._inventories))
        deadline += request.ByteSize() / _SLOWEST_BYTES_PER_SECOND
        response = await inventory.send(request, deadline)
        self._inventories.mark_reachable()
        if response.HasField("server_time"):
            self.server_time = response.server_time.ToMicroseconds(), time.monotonic_ns() // 1000
        self.approved, self.duplicate = response.approved, False
        self._interval = response.report_interval.ToTimedelta().total_seconds() or self._interval
        if response.cluster_revision:
            self._cluster_revision = response.cluster_revision
            self._revision_received.set()
        return response


def _roles(streams: StreamStatuses | None) -> list[tuple[str, int]]:
    return [(status.name, status.role) for status in streams.entries] if streams else []
