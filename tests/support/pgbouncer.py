"""A real PgBouncer in front of a test's database."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.ports import free_port
from tests.support.programs import ROOT, require, spawn
from tests.support.waiting import block_until

_SETTINGS = """
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {folder}/users
pool_mode = {mode}
default_pool_size = {size}
server_round_robin = 1
"""


@contextmanager
def running_pgbouncer(url, mode="transaction", size=4):
    """Yield the URL of the same database through the pooler, which takes its server connections in turn."""
    program = require("pgbouncer", also_in=[ROOT / ".tools" / "pgbouncer" / "bin"])
    server, port = urlsplit(url).port, free_port()
    # It refuses to run as root.
    user = ["--user=nobody"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(prefix="headend-pgbouncer-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text('"headend" ""\n')
        (folder / "ini").write_text(_SETTINGS.format(server=server, port=port, folder=folder, mode=mode, size=size))
        with (folder / "log").open("w") as log:
            process = spawn([program, *user, folder / "ini"], stdout=log, stderr=subprocess.STDOUT)

        def listens():
            assert process.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            block_until(listens)
            yield url.replace(f":{server}/", f":{port}/")
        finally:
            process.kill()
            process.wait()
