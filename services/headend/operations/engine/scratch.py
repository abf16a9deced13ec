"""Gives a worker a folder for temporary files. Workers may share the parent folder."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "worker-"


@contextmanager
def own_scratch(parent: Path) -> Iterator[Path]:
    """Yields a new folder, which is locked while in use. It first removes the unlocked ones, left by crashes."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        with _locked(parent, fcntl.LOCK_EX):  # a folder that is new is not locked yet
            for folder in parent.glob(f"{_PREFIX}*"):
                with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)
            own = Path(stack.enter_context(tempfile.TemporaryDirectory(None, _PREFIX, parent, True))).resolve()
            stack.enter_context(_locked(own, fcntl.LOCK_EX))
        yield own


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
