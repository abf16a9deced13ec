"""Edits the cluster one write at a time, retries until each is acknowledged, and keeps its own record of them."""

import asyncio
from dataclasses import replace

import grpc

from headend.inventory.storage.holds import put_hold
from headend.inventory.storage.streamers import STREAMERS
from headend.inventory.storage.streams import STREAMS
from headend.model.stream import Dvr, Preemption, Stream
from headend.model.streamer import Kind, Limits, Streamer
from headend.wire.kept import stated
from headend.wire.streamers import streamer_to_proto
from headend.wire.streams import stream_to_proto
from tests.simulation.footage import HOLD, RETENTIONS
from tests.simulation.services import INVENTORIES

_STREAM_NAMES = ("cam-1", "cam-2", "cam-3", "cam-4")


class Operator:
    """Makes random edits. With `sources_only` it edits only sources, which changes configs and moves nothing."""

    def __init__(self, network, on_acknowledged, focus, *, sources_only):
        self._network, self._rng, self._sources_only = network, network.clock.rng, sources_only
        self._on_acknowledged, self._focus = on_acknowledged, focus
        self.streams, self.streamers = {}, {}
        self.busy = True
        self._serial = 0
        self._crowded = self._rng.random() < 0.3 or focus.crowded  # with so few places, streams pre-empt
        kinds = [Kind.STREAMER, Kind.STREAMER, self._rng.choice((Kind.STREAMER, Kind.STREAMER, Kind.DVR, Kind.EDGE))]
        kinds += self._rng.choices(list(Kind), k=self._rng.random() < 0.2)
        self.fleet = {f"node-{i}": kind for i, kind in enumerate(kinds, 1)}

    async def declare(self):
        streams = {name: self._stream(name) for name in _STREAM_NAMES[: self._rng.randint(2, 3)]}
        await self._write(streams, {name: self._streamer(name) for name in self.fleet}, HOLD)
        self.busy = False

    async def edit(self, pauses):
        for pause in pauses:
            await asyncio.sleep(pause)
            await self._write(*self._next_edit())
        self.busy = False

    def _next_edit(self):
        rng = self._rng
        draw = 0 if self._sources_only else 0.5 if self._focus.replaces_streams else rng.random()
        if draw < 0.2 and self.streams:
            name = rng.choice(list(self.streams))
            return {name: replace(self.streams[name], sources=self._sources(name))}, {}
        if draw < 0.3 and self.streams:
            return {rng.choice(list(self.streams)): None}, {}
        if draw < 0.6:
            return {name: self._stream(name) for name in rng.sample(_STREAM_NAMES, rng.randint(1, 2))}, {}
        name = rng.choice(list(self.fleet))
        if draw < 0.66:
            return {}, {name: None}
        switches = {"cordoned": rng.random() < 0.2, "approved": rng.random() < 0.9}
        switches["draining"] = self.fleet[name] is not Kind.EDGE and rng.random() < 0.2
        return {}, {name: replace(self._streamer(name), **switches)}

    def _sources(self, name):
        self._serial += 1
        return (f"rtsp://127.0.0.1:9/{name}/{self._serial}",)

    def _stream(self, name):
        rng, retention = self._rng, RETENTIONS[self._serial % len(RETENTIONS)]
        stream = Stream(
            name,
            labels=rng.choice(((), (), (), ("required_east",), ("preferred_west",))),
            sources=self._sources(name),
            disabled=rng.random() < 0.07,
            dvr=rng.choice((None, None, Dvr(retention), Dvr(retention, backups=1))),
            standby=rng.random() < 0.4,
            priority=rng.choice((0, 0, 1, 2)),
            preemption=rng.choice(list(Preemption)),
        )
        return replace(stream, **self._focus.streams)

    def _streamer(self, name):
        rng = self._rng
        limits = (Limits(), Limits(), Limits(streams=rng.randrange(3)), Limits(network_kbps=9000))
        if self._crowded:
            limits = (Limits(streams=1), Limits(streams=1), Limits(streams=2))
        return Streamer(
            name,
            kind=self.fleet[name],
            labels=(rng.choice(("east", "west")),),
            private_url=f"rtsp://127.0.0.1:9/{name}",
            limits=Limits() if self._sources_only else rng.choice(limits),
            zone=rng.choice(("", "rack-1", "rack-1", "rack-2")),
        )

    async def _write(self, streams, streamers, hold=None):
        """None deletes."""
        self._serial += 1
        request_id = f"write-{self._serial}"

        def edit(write):
            if hold:
                put_hold(write, hold)
            for shelf, to_proto, items in (
                (STREAMS, stream_to_proto, streams),
                (STREAMERS, streamer_to_proto, streamers),
            ):
                shelf.put(write, [shelf.draft(stated(to_proto(item))) for item in items.values() if item])
                shelf.delete(write, [name for name, item in items.items() if item is None])

        edits = "; ".join(f"{name} {_described(item)}" for name, item in (streams | streamers).items())
        self._network.clock.log("operator", f"{request_id}: {edits}")
        while True:
            inventory = self._rng.choice(INVENTORIES)
            try:
                answer = await self._network.call(inventory, lambda service: service.write(request_id, edit), 2)
                break
            except grpc.aio.AioRpcError:
                await asyncio.sleep(0.5)
        self.streams = {name: item for name, item in (self.streams | streams).items() if item}
        self.streamers = {name: item for name, item in (self.streamers | streamers).items() if item}
        self._on_acknowledged(request_id, answer.revision, streams, streamers)


def _described(item):
    if item is None:
        return "deleted"
    if isinstance(item, Stream):
        words = [
            *item.sources,
            item.dvr and f"records for {item.dvr.retention.days} days, {item.dvr.backups} backups",
            item.disabled and "disabled",
            item.standby and "with a standby",
            f"priority {item.priority}, pre-emption {item.preemption}",
        ]
    else:
        limits = {"streams": item.limits.streams, "kbit/s": item.limits.network_kbps}
        words = [item.kind, item.cordoned and "cordoned", not item.approved and "unapproved"]
        words += [item.draining and "draining", item.zone]
        words += [f"at most {most} {unit}" for unit, most in limits.items() if most is not None]
    return ", ".join([*filter(None, words), *item.labels])
