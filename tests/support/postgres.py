"""A real PostgreSQL server. `start` and `stop` block, and keep the server's address and data."""

import os
import pwd
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.ports import free_port
from tests.support.programs import docker_answers, require, spawn
from tests.support.waiting import block_until


class Postgres:
    def __init__(self, port):
        self.port = port

    def new_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://headend@127.0.0.1:{self.port}/{database}"

    def _ready(self):
        try:
            psycopg.connect(self._url("postgres"), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True


class LocalPostgres(Postgres):
    """A server of this machine. With `replica_of`, it is a standby that streams from that server until `promote`."""

    def __init__(self, folder, replica_of=None):
        super().__init__(free_port())
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = require("initdb", also_in=debian).resolve().parent
        self._data = folder / "data"
        self._output = folder / "output.log"
        self._process = None
        self._options = {"cwd": folder, "stderr": subprocess.STDOUT}
        self._as_owner = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            # Popen's `user` forks in full, and gRPC's fork handlers then crash the child now and again.
            ids = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
            self._as_owner = [require("setpriv"), *ids, "--pdeathsig=keep"]
        flags = ["--username=headend", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        command = [*self._as_owner, self.programs / "initdb", *flags, self._data]
        if replica_of:
            flags = ["--host=127.0.0.1", f"--port={replica_of.port}", "--username=headend", "--checkpoint=fast"]
            command = [*self._as_owner, self.programs / "pg_basebackup", *flags, "--no-sync", "-R", "-D", self._data]
        made = subprocess.run(command, stdout=subprocess.PIPE, **self._options)
        assert made.returncode == 0, made.stdout.decode()

    def start(self, fsync=False):
        flags = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        flags.append(f"--fsync={fsync}")
        flags.append("--max_connections=300")  # every worker uses the shared server
        with self._output.open("a") as output:
            command = [*self._as_owner, self.programs / "postgres", "-D", self._data, *flags]
            self._process = spawn(command, death_signal="QUIT", stdout=output, **self._options)
        block_until(self._ready)

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        """Crash the server: it drops its clients and recovers at the next start."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    @contextmanager
    def frozen(self):
        """Pause every process of the server. Its connections stay open, and new ones are accepted by the kernel."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        paused = server.children()
        try:
            for process in paused:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in (*paused, server):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def promote(self):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            assert connection.execute("SELECT pg_promote()").fetchone() == (True,)

    def _ready(self):
        assert self._process.poll() is None, f"PostgreSQL ended:\n{self._output.read_text()}"
        return super()._ready()


class ContainerPostgres(Postgres):
    def __init__(self, container, port):
        super().__init__(port)
        self._container = container

    def start(self):
        self._container.start()
        block_until(self._ready)

    def stop(self):
        self._container.stop(timeout=0)


@contextmanager
def running_postgres():
    with _container() if docker_answers() else local_postgres() as postgres:
        postgres.start()
        yield postgres


@contextmanager
def local_postgres(replica_of=None):
    """A server of this machine that is yet to be started."""
    with tempfile.TemporaryDirectory(prefix="headend-postgres-") as folder:
        postgres = LocalPostgres(Path(folder), replica_of)
        try:
            yield postgres
        finally:
            postgres.stop()


@contextmanager
def _container():
    from testcontainers.core.container import DockerContainer

    port = free_port()
    container = DockerContainer("postgres:17-alpine").with_bind_ports(5432, ("127.0.0.1", port))
    with container.with_env("POSTGRES_USER", "headend").with_env("POSTGRES_HOST_AUTH_METHOD", "trust"):
        yield ContainerPostgres(container.get_wrapped_container(), port)
