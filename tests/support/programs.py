"""The outside programs that tests run: finding them, and making sure that none outlives the tests."""

import functools
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS_BIN = ROOT / ".tools" / "conda" / "bin"

_PACKAGES = {
    "ffprobe": "ffmpeg",
    "java": "OpenJDK 17 or later",
    "mvn": "Maven",
    "initdb": "PostgreSQL",
    "srt-live-transmit": "srt-tools",
    "weed": "SeaweedFS",
    "azurite-blob": "Azurite",
}

# The kernel signals a child when the thread that started it ends, so all start from one that lasts.
_parent_thread = ThreadPoolExecutor(1, "spawn")
_processes_allowed = True


def extend_path():
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(TOOLS_BIN), os.environ["PATH"]])


def forbid_processes():
    global _processes_allowed
    _processes_allowed = False


def needs_a_process():
    """Skips the test under `--quick`. Whatever starts a server or an outside program calls this first."""
    if not _processes_allowed:
        pytest.skip("it starts a process, so --quick leaves it out")


def require(name, *, also_in=()):
    """The program's path. Without it the test fails in CI and is skipped elsewhere."""
    needs_a_process()
    if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, also_in)])):
        return Path(found)
    message = f"{name} is missing: install {_PACKAGES.get(name, name)}, or install micromamba and run `make tools`"
    if os.environ.get("CI") == "true":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def spawn(command, *, death_signal="KILL", **options):
    """`subprocess.Popen`, but on Linux the child is signalled when this process dies, even by kill -9."""
    needs_a_process()
    prefix = ["setpriv", "--pdeathsig", death_signal] if shutil.which("setpriv") else []
    return _parent_thread.submit(subprocess.Popen, [*prefix, *map(str, command)], **options).result()


@functools.cache
def docker_answers():
    needs_a_process()
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException:
        return False
