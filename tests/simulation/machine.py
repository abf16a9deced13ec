"""A streamer: the real `Watch` and `Reporter`, round a model of the agent whose video is live at once."""

import asyncio

from headend.client.reporter import Reporter
from headend.client.watch import Watch
from headend.rpc.channel import Target
from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_DVR_RECORD, ROLE_INGEST, ROLE_STANDBY
from headend.v1.streamer_pb2 import STREAM_STATE_LIVE, Hardware, Load, StreamStatus
from tests.simulation.services import INVENTORIES, RENDERERS

KBPS = 4000
ARCHIVE_GB = (0, 200, 1500, 9000)  # a stream fills from 130 to 1,300
_COPIES = (ROLE_DVR_RECORD, ROLE_DVR_BACKUP)
_COUNTED = (ROLE_INGEST, ROLE_STANDBY, *_COPIES)


class Machine:
    """One streamer. Its config and its archives are on disk, and outlive a process."""

    def __init__(self, name, network, on_config, footage):
        self._footage, self._network = footage, network
        rng, self._open_channel = network.clock.rng, network.open_channel
        self.name, self._rng, self._on_config = name, rng, on_config
        self.config, self.archives = None, set()
        self.other_cpu_percent = rng.choice((5, 20, 40))
        self.knows_standby, self._archive_gb = rng.random() < 0.85, rng.choice(ARCHIVE_GB)
        self._taken = {}  # by stream, the streamer from which it pulls
        self._reporter = None

    def boot(self, process):
        self._reporter = Reporter(self.name, self._targets(INVENTORIES), open_channel=self._open_channel)
        hardware = Hardware(archive_disks=1, archive_gb=self._archive_gb, knows_standby=self.knows_standby)
        self._reporter.update(hardware=hardware)
        self.measure()
        process.start(self._reporter.run())
        process.start(self._follow())
        process.start(self._every_second())

    async def _every_second(self):
        self._footage.boot()
        while True:
            await asyncio.sleep(1)
            if self.config:
                if self._watch_ingests():
                    self.measure()
                self._footage.delete_what_is_due(self.config, self._reporter.server_time)

    def _targets(self, names):
        return [Target(name) for name in self._rng.sample(names, len(names))]

    async def _follow(self):
        options = {"saved": self.config, "open_channel": self._open_channel, "knows_standby": self.knows_standby}
        async for update in Watch(self.name, self._targets(RENDERERS), **options):
            self._on_config(self.name, self.config, update.config, self.knows_standby)
            self.config = update.config
            for name, entry in sorted(self.config.streams.items()):
                if entry.record:
                    self._record(name)
            self._watch_ingests()
            self.measure()

    def _record(self, name):
        self._footage.record(name)
        self.archives.add(name)

    def _watch_ingests(self):
        """Turn from an ingest or a standby that is dead, and write in a dead ingest's place. True if it did either."""
        before, hosts = (self._taken, len(self.archives)), self._network.hosts
        self._taken = {}
        for name, entry in sorted(self.config.streams.items()):
            if entry.role in _COPIES:
                offered = [entry.ingest.streamer, *filter(None, [self.knows_standby and entry.standby.streamer])]
                alive = [each for each in offered if hosts[each].alive] or offered
                self._taken[name] = before[0][name] if before[0].get(name) in alive else alive[0]
            elif entry.record_when_standing_in and self.knows_standby and not hosts[entry.ingest.streamer].alive:
                self._network.clock.counts["standbys that wrote"] += name not in self.archives
                self._record(name)
        return (self._taken, len(self.archives)) != before

    def running(self):
        return [
            StreamStatus(
                name=name,
                role=entry.role,
                state=STREAM_STATE_LIVE,
                bitrate_kbps=KBPS,
                ingest=self._taken.get(name, ""),
            )
            for name, entry in sorted(self.config.streams.items() if self.config else ())
            if entry.role in _COUNTED and (self.knows_standby or entry.role != ROLE_STANDBY)
        ]

    def measure(self):
        running = self.running()
        load = Load(cpu_percent=self.other_cpu_percent + 0.1 * len(running), network_kbps=KBPS * len(running))
        self._reporter.update(load=load, streams=running, archives=self.archives, applied=self.config)
