"""What the agent learns from the operating system."""

import asyncio
import shutil
import socket
from pathlib import Path

import psutil

from headend.agent.reconcile.load import Counters
from headend.agent.settings import StartError, address
from headend.programs.versions import ffmpeg_problem, mediamtx_problem

_GPU_SECONDS = 5.0


def read_counters() -> Counters:
    """Read the machine's total CPU time and network traffic."""
    times = psutil.cpu_times()._asdict()
    # Linux counts a guest's time twice.
    total = sum(times.values()) - times.get("guest", 0) - times.get("guest_nice", 0)
    interfaces = {name: io for name, io in psutil.net_io_counters(pernic=True).items() if name not in ("lo", "lo0")}
    # Bonds, bridges and VLANs count again what a card has counted. A container has no card.
    cards = [io for name, io in interfaces.items() if Path("/sys/class/net", name, "device").exists()]
    traffic = sum(io.bytes_sent + io.bytes_recv for io in cards or interfaces.values())
    return Counters(total - times["idle"] - times.get("iowait", 0), total, traffic)


async def count_gpus() -> int:
    """Count the GPUs that `nvidia-smi` lists. Without that program, or without an answer, there are none."""
    if (program := shutil.which("nvidia-smi")) is None:
        return 0
    process = await asyncio.create_subprocess_exec(program, "--list-gpus", stdout=asyncio.subprocess.PIPE)
    try:
        listing, _ = await asyncio.wait_for(process.communicate(), _GPU_SECONDS)
    except TimeoutError:
        process.kill()
        return 0
    return sum(line.startswith(b"GPU ") for line in listing.splitlines())


def find_program(name: str) -> str:
    if (found := shutil.which(name)) is None:
        raise StartError(f"{name} is not on PATH: install it, for example from conda-forge")
    return found


async def require_versions(mediamtx: str, ffmpeg: str) -> None:
    """Raise StartError, naming the supported versions, if either program is of another."""
    if problems := list(filter(None, await asyncio.gather(mediamtx_problem(mediamtx), ffmpeg_problem(ffmpeg)))):
        raise StartError("; ".join(problems))


def require_port(host: str, port: int, purpose: str, kind: socket.SocketKind = socket.SOCK_STREAM) -> None:
    """Raise StartError, naming `purpose`, if the port cannot be listened on."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        try:
            probe.bind((host, port))
        except OSError as error:
            where = f"{address(host, port)} for {purpose}"
            raise StartError(f"cannot listen on {where}: {error.strerror}. Check --base-port and --host") from None
