"""Streamers that carry no video: all that a streamer has to do towards Headend."""

import asyncio
from pathlib import Path

from headend.client import Reporter, Target, Watch
from headend.v1.streamer_pb2 import Hardware, StreamStatus


class SimulatedFleet:
    def __init__(self, cluster: Path, server: str) -> None:
        self.cluster = cluster
        self._server = Target(server)
        self._archives: dict[str, set[str]] = {}

    async def run(self, name: str) -> None:
        archives = self._archives.setdefault(name, set())
        reporter = Reporter(name, self._server)
        reporter.update(hardware=Hardware(gpus=1, archive_disks=1, knows_standby=True), archives=archives)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(reporter.run())
            async for update in Watch(name, self._server, knows_standby=True):
                streams = update.config.streams.values()
                archives |= {stream.name for stream in streams if stream.record}
                running = [StreamStatus(name=stream.name, role=stream.role) for stream in streams]
                reporter.update(applied=update.config, archives=archives, streams=running)
