"""Stands in for gRPC: calls and watches that are delayed, repeated, lost and cut."""

import asyncio
from collections import Counter, deque
from contextlib import aclosing, nullcontext

import grpc

from headend.rpc.refusal import RefusalError
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.renderer_pb2 import WatchConfigResponse
from tests.simulation.clock import settle

KEEPALIVE_SECONDS = 3.0


def _error(code, text):
    return grpc.aio.AioRpcError(code, None, None, text)


class Network:
    """Connects the simulated processes, and injects faults into their messages."""

    def __init__(self, clock, channel_type):
        self._channel_type = channel_type
        self.clock = clock
        self.hosts = {}  # the latest process of each name
        self.cuts = Counter()  # by (caller, callee)
        self.fault_rate = 0.0  # the share of messages that meet each fault
        self.watches = []

    def joins(self, caller, callee):
        return not self.cuts.get((caller, callee))

    def inject(self, kind, detail):
        """Decide at random whether this message meets this kind of fault, and record it if so."""
        if self.fault_rate and self.clock.rng.random() < self.fault_rate:
            self.clock.fault(kind, detail)
            return True
        return False

    def latency(self, detail):
        draw = self.clock.rng.random()
        return 0.2 + 1.3 * draw if self.inject("delay", detail) else 0.001 + 0.01 * draw

    def open_channel(self, target):
        return nullcontext(self._channel_type(self, target.address))

    async def call(self, callee, handle, timeout=3_600):
        """`handle` takes the callee's service, and gives a coroutine. It goes on even if the caller has given up."""
        caller, clock = asyncio.get_running_loop(), self.clock
        answer, route = caller.create_future(), f"{caller.name} to {callee}"

        def arrive():
            if not self.joins(caller.name, callee):
                return
            if self.hosts[callee].alive:
                self.hosts[callee].start(serve(self.hosts[callee].service))
            else:
                settle(answer, _error(grpc.StatusCode.UNAVAILABLE, "connection refused"))

        async def serve(service):
            try:
                outcome = await handle(service)
            except RefusalError as refusal:
                outcome = _error(refusal.code, str(refusal))
            if self.joins(caller.name, callee) and not self.inject("lost answer", route):
                clock.after(self.latency(route), settle, answer, outcome)

        clock.after(self.latency(route), arrive)
        if self.inject("duplicate", route):
            clock.after(clock.rng.uniform(0.02, 4), arrive)
        deadline = clock.after(timeout, lambda: settle(answer, _error(grpc.StatusCode.DEADLINE_EXCEEDED, "too late")))
        try:
            return await answer
        finally:
            deadline.cancel()

    def review(self):
        """Break the watches whose renderer is gone, or has been out of reach for too long."""
        self.watches = [watch for watch in self.watches if watch.review()]


class Channel:
    """A gRPC channel, as far as the generated stubs use one. It serves the two calls that a streamer makes."""

    def __init__(self, network, callee):
        self._network, self._callee = network, callee

    def unary_unary(self, path, **_options):
        return getattr(self, path.rpartition("/")[2], None)

    unary_stream = stream_unary = stream_stream = unary_unary

    def KeepReporting(self, **_options):
        return _Reporting(self._network, self._callee)

    def WatchConfig(self, request, **_options):
        return _Watch(self._network, self._callee, request)


class _Reporting:
    """One `KeepReporting` call. Each report meets faults of its own, which is more than a real call allows."""

    def __init__(self, network, callee):
        self._network, self._callee = network, callee

    async def write(self, request):
        self._sent = request.SerializeToString()

    def read(self):
        sent = self._sent
        return self._network.call(self._callee, lambda service: service.report(ReportStatusRequest.FromString(sent)))

    def cancel(self):
        pass


class _Watch:
    """One stream of chunks. They arrive in order, until it breaks."""

    def __init__(self, network, callee, request):
        self._network, self._clock = network, network.clock
        self._caller, self._callee = asyncio.get_running_loop(), network.hosts[callee]
        self._route = f"{callee} to {self._caller.name}"
        self._arrived, self._reading, self._last_arrival = deque(), None, 0.0
        self._broken, self._silent_since = False, None
        self._serving = self._callee.start(self._serve(request)) if self._callee.alive else None
        for earlier in network.watches:
            if earlier._caller.name == self._caller.name:
                earlier.cut("replaced")
        network.watches.append(self)
        self.review()

    async def _serve(self, request):
        await asyncio.sleep(self._network.latency(self._route))
        try:
            async with aclosing(self._callee.service.watch_config(request, None)) as chunks:
                async for chunk in chunks:
                    self._send(WatchConfigResponse.FromString(chunk))
        except RefusalError as refusal:
            self._send(_error(refusal.code, str(refusal)))

    def _send(self, message):
        self._last_arrival = max(self._last_arrival, self._clock.now + self._network.latency(self._route)) + 1e-5
        self._clock.after(self._last_arrival - self._clock.now, self._arrive, message)

    def _arrive(self, message):
        if not self._network.joins(self._caller.name, self._callee.name) or self._network.inject("reset", self._route):
            self.cut("connection reset")
        elif not self._broken:
            self._push(message)

    def _push(self, message):
        self._arrived.append(message)
        if self._reading:
            settle(self._reading)

    def cut(self, why):
        if not self._broken:
            self._broken = True
            self._push(_error(grpc.StatusCode.UNAVAILABLE, why))
            if self._serving:
                self._serving.cancel()

    def review(self):
        if not (self._callee.alive and self._caller.alive):
            self.cut("connection refused")
        elif self._network.joins(self._caller.name, self._callee.name) and not self._callee.paused:
            self._silent_since = None
        elif self._silent_since is None:
            self._silent_since = self._clock.now
            self._clock.after(KEEPALIVE_SECONDS + 0.01, self.review)
        elif self._clock.now - self._silent_since >= KEEPALIVE_SECONDS:
            self.cut("keepalive timed out")
        return not self._broken

    async def read(self):
        while not self._arrived:
            self._reading = self._caller.create_future()
            await self._reading
        if isinstance(message := self._arrived.popleft(), Exception):
            raise message
        return message
