"""Has other machines take over a draining streamer's archives, and follows that to its end.

The command keeps no state: each round asks the renderer where the archives are to go, and each of those machines to
fetch for a while and say what it still lacks. The footage itself never passes through the command.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import aiohttp

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client, renderer_client
from headend.cli.remote.resources import STREAMERS
from headend.cli.terminal.output import Row
from headend.model.names import HIDDEN
from headend.model.wording import counted
from headend.rpc.streamer_tls import streamer_context, untrusted
from headend.v1.renderer_pb2 import ArchiveMove, ListArchiveMovesRequest, Peer
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from headend.v1.streamer_pb2 import DISK_FAULT_REPLACED

# It gives up when nothing has been copied for this long. Configs take a moment to reach the machines.
_PATIENCE_SECONDS = 10.0
_PAUSE_SECONDS = 0.5
_TIMEOUT = aiohttp.ClientTimeout(connect=5, sock_read=30)


class _Outcome(NamedTuple):
    """What one machine lacks of one archive after a turn."""

    lacking_seconds: float | None  # None if that is not known
    error: str = ""


async def move_archives(servers: Servers, streamer: str, revision: int, show: Callable[[str], None]) -> Row:
    """Returns the archives that have `moved`, and those that are `left`, each with the reason."""
    footage = await _copy(servers, streamer, revision, show)
    async with inventory_client(servers) as client:
        status = (await STREAMERS.get(client, streamer)).status
    # The machine lists no archive for a disk that it cannot read, though the footage may still be there.
    footage["left"] += (
        {"stream": stream, "to": "", "seconds": None, "why": f"{disk.path} {disk.detail}"}
        for disk in status.hardware.disk_problems
        if disk.stream_count and disk.fault != DISK_FAULT_REPLACED
        for stream in disk.streams or ["?"]
    )
    left = {row["stream"] for row in footage["left"]}
    return footage | {"moved": [row for row in footage["moved"] if row["stream"] not in left]}


async def _copy(servers: Servers, streamer: str, revision: int, show: Callable[[str], None]) -> Row:
    outcomes: dict[tuple[str, str], _Outcome] = {}  # by stream and machine
    progressed = time.monotonic()
    while True:
        moves = await _list_moves(servers, streamer, revision)
        pairs = [(move, target.peer) for move in moves for target in move.targets]
        before = {key: outcomes.get(key) for key in ((move.stream, peer.streamer) for move, peer in pairs)}
        due = [(move, peer) for move, peer in pairs if before[move.stream, peer.streamer] != _Outcome(0)]
        # A long move ends with a round over all archives, since a copy may have been lost meanwhile.
        due = due or pairs
        lacking = sum(outcome.lacking_seconds or 0 for outcome in before.values() if outcome)
        unfinished = counted(len({move.stream for move, _ in due}), "archive")
        show(
            f"copying from {streamer}: {unfinished} to go"
            + (f", {lacking / 3600:,.1f} h of footage" if lacking else "")
        )
        outcomes |= await _round(due)

        now = [outcomes[key] for key in before]
        done = all(outcome == _Outcome(0) for outcome in now)
        if done and len(due) == len(pairs) and not any(move.pending for move in moves):
            return _result(moves, outcomes)
        if any(_gained(before[key], outcomes[key]) for key in before):
            progressed = time.monotonic()
        elif time.monotonic() - progressed > _PATIENCE_SECONDS and not (done and len(due) < len(pairs)):
            return _result(moves, outcomes)
        await asyncio.sleep(_PAUSE_SECONDS)


def _gained(before: _Outcome | None, after: _Outcome) -> bool:
    if after.lacking_seconds is None or after.error:
        return False
    return before is None or before.lacking_seconds is None or after.lacking_seconds < before.lacking_seconds


def _result(moves: list[ArchiveMove], outcomes: dict[tuple[str, str], _Outcome]) -> Row:
    moved: list[Row] = []
    left: list[Row] = []
    for move in moves:
        targets = [target.peer.streamer for target in move.targets]
        rows: list[Row] = [
            {"stream": move.stream, "to": to, "seconds": seconds, "why": error or "copying makes no progress"}
            for to in targets
            for seconds, error in [outcomes[move.stream, to]]
            if seconds != 0
        ]
        if not targets:
            rows = [{"stream": move.stream, "to": "", "seconds": None, "why": move.problem}]
        left += rows
        moved += [] if rows else [{"stream": move.stream, "to": targets}]
    return {"moved": moved, "left": left}


async def _list_moves(servers: Servers, streamer: str, revision: int) -> list[ArchiveMove]:
    request = ListArchiveMovesRequest(from_streamer=streamer, min_revision=revision)
    async with renderer_client(servers) as client:
        pages = client.pages(RendererServiceStub(client.channel).ListArchiveMoves, request)
        moves = [move async for page in pages for move in page.moves]
    if any(move.config.archive_key == HIDDEN for move in moves):
        raise CommandError("moving an archive needs its key, which a read-only token is not given: use an admin token")
    return moves


async def _round(due: list[tuple[ArchiveMove, Peer]]) -> dict[tuple[str, str], _Outcome]:
    """Gives each archive one turn. The machines work side by side, each on one archive at a time."""
    outcomes: dict[tuple[str, str], _Outcome] = {}
    queues = defaultdict(list)
    for move, peer in due:
        queues[peer.streamer].append((move, peer))

    async def work(queue: list[tuple[ArchiveMove, Peer]]) -> None:
        silent = None
        for move, peer in queue:
            try:
                outcomes[move.stream, peer.streamer] = silent or await _turn(move, peer)
            except aiohttp.ClientConnectorCertificateError as error:
                silent = _Outcome(None, untrusted(peer.streamer, error.certificate_error))
                outcomes[move.stream, peer.streamer] = silent
            except (TimeoutError, aiohttp.ClientError):
                silent = _Outcome(None, f"{peer.streamer} does not answer at {peer.archive_url or 'any address'}")
                outcomes[move.stream, peer.streamer] = silent

    await asyncio.gather(*map(work, queues.values()))
    return outcomes


async def _turn(move: ArchiveMove, peer: Peer) -> _Outcome:
    name, url = peer.streamer, f"{peer.archive_url.rstrip('/')}/v1/move"
    query = {"stream": move.stream, "streamer": move.source.streamer}
    headers = {"Authorization": f"Bearer {move.config.archive_key}"}
    async with aiohttp.request(
        "POST", url, params=query, headers=headers, allow_redirects=False, timeout=_TIMEOUT, ssl=streamer_context()
    ) as response:
        if response.status != 200:
            why = {
                401: f"the renderer does not confirm to {name} that it is to take this archive",
                404: f"the agent on {name} is too old to take an archive: upgrade it",
                503: f"{name} cannot reach the renderer",
            }
            return _Outcome(None, why.get(response.status, f"{name} answered with status {response.status}"))
        try:
            answer = await response.json(content_type=None)
            return _Outcome(answer["lacking_seconds"], answer["error"])
        except (ValueError, KeyError, TypeError):
            return _Outcome(None, f"the answer from {name} broke off")
