"""A streamer: the real `Watch` and `Reporter`, round a model of the agent whose video is live at once."""

import asyncio

from headend.client.reporter import Reporter
from headend.client.watch import Watch
from headend.rpc.channel import Target
from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_DVR_RECORD, ROLE_INGEST
from headend.v1.streamer_pb2 import STREAM_STATE_LIVE, Hardware, Load, StreamStatus
from tests.simulation.services import INVENTORIES, RENDERERS

KBPS = 4000
_COUNTED = (ROLE_INGEST, ROLE_DVR_RECORD, ROLE_DVR_BACKUP)


class Machine:
    """One streamer. Its config and its archives are on disk, and outlive a process."""

    def __init__(self, name, network, on_config, footage):
        self._footage = footage
        rng, self._open_channel = network.clock.rng, network.open_channel
        self.name, self._rng, self._on_config = name, rng, on_config
        self.config, self.archives = None, set()
        self.other_cpu_percent = rng.choice((5, 20, 40))
        self._reporter = None

    def boot(self, process):
        self._reporter = Reporter(self.name, self._targets(INVENTORIES), open_channel=self._open_channel)
        self._reporter.update(hardware=Hardware(archive_disks=1))
        self.measure()
        process.start(self._reporter.run())
        process.start(self._follow())
        process.start(self._clean_up())

    async def _clean_up(self):
        self._footage.boot()
        while True:
            await asyncio.sleep(1)
            if self.config:
                self._footage.delete_what_is_due(self.config, self._reporter.server_time)

    def _targets(self, names):
        return [Target(name) for name in self._rng.sample(names, len(names))]

    async def _follow(self):
        watch = Watch(self.name, self._targets(RENDERERS), saved=self.config, open_channel=self._open_channel)
        async for update in watch:
            self._on_config(self.name, self.config, update.config)
            self.config = update.config
            self._footage.record(self.config)
            self.archives.update(name for name, entry in self.config.streams.items() if entry.record)
            self.measure()

    def running(self):
        return [
            StreamStatus(
                name=name,
                role=entry.role,
                state=STREAM_STATE_LIVE,
                bitrate_kbps=KBPS,
                ingest=entry.ingest.streamer,
            )
            for name, entry in sorted(self.config.streams.items() if self.config else ())
            if entry.role in _COUNTED
        ]

    def measure(self):
        running = self.running()
        load = Load(cpu_percent=self.other_cpu_percent + 0.1 * len(running), network_kbps=KBPS * len(running))
        self._reporter.update(load=load, streams=running, archives=self.archives, applied=self.config)
