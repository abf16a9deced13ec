"""Settings, changed by hand in the operator's editor."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.terminal.interrupts import interruptible
from headend.cli.terminal.output import warn
from headend.clusterfile import read_cluster
from headend.clusterfile.editing import E
from headend.clusterfile.writing import cluster_yaml
from headend.model.cluster import Cluster
from headend.model.stream import Stream


@contextmanager
def edited_by_hand(entity: E) -> Iterator[E]:
    """Opens the settings in the operator's editor, and yields the result.

    The file is kept if anything fails before the block ends, so that no typing is lost.
    """
    if not (editor := os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise CommandError("say what to change with --set FIELD=VALUE, or set EDITOR to edit by hand", BAD_INPUT)
    alone = Cluster(streams=[entity]) if isinstance(entity, Stream) else Cluster(streamers=[entity])
    original = cluster_yaml(alone, defaults=True).encode()
    with tempfile.NamedTemporaryFile(prefix="headend-", suffix=".yaml", delete=False) as file:
        file.write(original)
    path = Path(file.name)
    try:
        with interruptible():
            if subprocess.run(f"{editor} {shlex.quote(file.name)}", shell=True, check=False).returncode:
                raise CommandError(f"nothing was changed: the editor, {editor}, failed")
        saved: Cluster = read_cluster(path)
        found = [*saved.streams, *saved.streamers]
        if len(found) != 1 or not isinstance(found[0], type(entity)) or found[0].name != entity.name:
            raise CommandError(f"nothing was changed: the file must list only {entity.name}, by that name", BAD_INPUT)
        yield found[0]
    except BaseException:
        if path.exists() and path.read_bytes() != original:
            warn(f"your edit is kept in {path}, which `headend apply` takes")
        else:
            path.unlink(missing_ok=True)
        raise
    path.unlink()
