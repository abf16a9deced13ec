"""Writes a cluster file, which holds passwords."""

import os
import sys
import tempfile
from pathlib import Path

from headend.cli.exits import CommandError
from headend.cli.terminal.interrupts import interruptible
from headend.cli.terminal.progress import progress
from headend.model.cluster import Cluster


def save_cluster(cluster: Cluster, path: str, *, as_json: bool) -> None:
    """Writes a cluster file that only its owner can read.

    The path `-` is standard output. The file is replaced atomically, because `apply --prune` with half a file would
    delete the other half's streams.
    """
    from headend.clusterfile.writing import cluster_json, cluster_yaml

    with progress("writing"), interruptible():
        data = (cluster_json if as_json or path.lower().endswith(".json") else cluster_yaml)(cluster).encode()
    if path == "-":
        sys.stdout.buffer.write(data)
        return
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():
            Path(path).write_bytes(data)
            return
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".headend-") as folder:
            draft = Path(folder, target.name)
            draft.touch(0o600)
            draft.write_bytes(data)
            os.replace(draft, target)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
