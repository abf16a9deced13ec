"""Writes a cluster file, which holds passwords."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from headend.cli.exits import CommandError
from headend.cli.terminal.interrupts import interruptible
from headend.cli.terminal.output import warn
from headend.cli.terminal.progress import progress
from headend.model import bounds
from headend.model.cluster import Cluster


def save_cluster(
    cluster: Cluster, path: str, *, as_json: bool, rewrite: Callable[[dict[str, Any]], object] | None = None
) -> None:
    """Writes a cluster file that only its owner can read.

    The path `-` is standard output. The file is replaced atomically, because `apply --prune` with half a file would
    delete the other half's streams. `rewrite` may change the document before it is written.
    """
    from headend.clusterfile.writing import as_json_text, as_yaml_text, cluster_document

    with progress("writing"), interruptible():
        document = cluster_document(cluster)
        if rewrite:
            rewrite(document)
        data = (as_json_text if as_json or path.lower().endswith(".json") else as_yaml_text)(document).encode()
    save_private(data, path)
    if len(data) > bounds.MAX_FILE_BYTES or len(cluster.streams) > bounds.MAX_STREAMS:
        limits = f"{bounds.MAX_FILE_BYTES >> 20} MiB and {bounds.MAX_STREAMS:,} streams"
        warn(f"this is more than apply takes in one file, which is {limits}: split it before you apply it")


def save_private(data: bytes, path: str) -> None:
    """Replaces a file atomically with one that only its owner can read. The path `-` is standard output."""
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
