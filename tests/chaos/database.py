"""PostgreSQL with a synchronous replica: a commit returns only once both have it, so a promotion loses none."""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg

from tests.chaos.nodes import Node
from tests.support.ports import free_port
from tests.support.programs import require

NAMES = ("postgres-1", "postgres-2")
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",  # processes crash here, and the kernel does not
    "max_connections": 300,
    "synchronous_standby_names": "*",
    "wal_keep_size": "256MB",
    "wal_retrieve_retry_interval": "500ms",
}


class Server(Node):
    crash_signal = signal.SIGQUIT  # unlike SIGKILL, it leaves no shared memory behind

    def __init__(self, name, folder, data):
        super().__init__(name, folder)
        self.port, self.data = free_port(), data / name
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = require("initdb", also_in=debian).resolve().parent
        self._as_owner = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(data, nobody.pw_uid, nobody.pw_gid)
            ids = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
            self._as_owner = [require("setpriv"), *ids, "--pdeathsig=keep"]

    def launch(self, output):
        flags = [f"--{name}={value}" for name, value in (_SETTINGS | {"port": self.port}).items()]
        command = [*self._as_owner, self._programs / "postgres", "-D", self.data, *flags]
        return self.spawn(command, output, cwd=self.data.parent, death_signal="QUIT")

    async def answers(self):
        return await self.ask("SELECT true")

    async def stop(self):
        self.running = False
        self.process.send_signal(signal.SIGINT)  # after SIGTERM it would wait for its clients to leave
        await self._ended()

    async def ask(self, query):
        """The first value of the answer, or None if the server gives none."""
        place = {"host": "127.0.0.1", "port": self.port, "user": "headend", "dbname": "postgres"}
        try:
            async with await psycopg.AsyncConnection.connect(**place, autocommit=True) as connection:
                return (await (await connection.execute(query)).fetchone())[0]
        except psycopg.OperationalError:
            return None

    async def run(self, program, *arguments):
        """Return the program's complaint, or None."""
        command = [*self._as_owner, self._programs / program, *arguments]
        done = await asyncio.to_thread(subprocess.run, command, cwd=self.data.parent, capture_output=True, text=True)
        return done.stderr if done.returncode else None


class Database:
    """`data` is a folder that other users can reach."""

    def __init__(self, folder, data):
        self.nodes = [Server(name, folder, data) for name in NAMES]
        self.primary, self.replica = self.nodes
        self._ports = {}

    async def connect(self, network, clients):
        for node in self.nodes:
            for client in {*clients, *NAMES} - {node.name}:
                self._ports[client, node.name] = await network.link(client, node.name, node.port)

    def url_for(self, client, *, released):
        ports = [self._ports[client, name] for name in NAMES]
        if released:  # it takes two hosts only in SQLAlchemy's spelling
            hosts = "&".join(f"host=127.0.0.1:{port}" for port in ports)
            return f"postgresql://headend@/postgres?{hosts}&target_session_attrs=read-write"
        return f"postgresql://headend@{','.join(f'127.0.0.1:{port}' for port in ports)}/postgres"

    async def start(self):
        flags = ["--username=headend", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        complaint = await self.primary.run("initdb", *flags, self.primary.data)
        assert complaint is None, complaint
        await self.primary.start()
        await self._make_replica()

    async def promote(self):
        """Make the replica the primary. Then crash the old primary, if it runs, and copy the new one in its place."""
        assert await self.replica.ask("SELECT pg_promote(wait_seconds => 600)"), "the replica was not promoted"
        self.primary, self.replica = self.replica, self.primary
        await self.replica.kill()
        await self._make_replica()

    async def _make_replica(self):
        source = ["--host=127.0.0.1", f"--port={self._ports[self.replica.name, self.primary.name]}", "-Uheadend"]
        flags = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        await asyncio.to_thread(shutil.rmtree, self.replica.data, ignore_errors=True)
        complaint = await self.replica.run("pg_basebackup", *source, *flags, f"--pgdata={self.replica.data}")
        assert complaint is None, complaint
        await self.replica.start()
        while not await self.is_replicated():  # noqa: ASYNC110
            await asyncio.sleep(0.2)

    async def is_replicated(self):
        return await self.primary.ask("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'")
