"""Decides where each archive of a draining streamer is to go.

An archive goes to the machines that write its stream, since those are the ones that its settings ask for. If none
does, it goes to machines that could. The choice is the same at every call, so an interrupted move goes on where it was.
"""

import re
from collections.abc import Iterable
from hashlib import blake2b

from headend.model.roles import REMNANT_ROLES
from headend.renderer.entries import stands_in
from headend.renderer.fleet import Fleet
from headend.renderer.inputs import Machine
from headend.v1.renderer_pb2 import ArchiveMove, ArchiveTarget, Peer, StreamConfig, WatchConfigResponse
from headend.wire.layout import ROLE_FROM_PROTO


def archive_move(fleet: Fleet, streamer: str, name: str) -> ArchiveMove:
    """Returns the move of one of a draining streamer's archives, or why there can be none."""
    config = _config(fleet, streamer, name)
    if ROLE_FROM_PROTO.get(config.role) not in REMNANT_ROLES or not config.serve_archive:
        problem = f"{streamer} still runs the stream, or has no role for its archive: see `headend explain {name}`"
        return ArchiveMove(stream=name, problem=problem, pending=True)
    if config.retention.unaccounted:  # elsewhere it would not wait for an approval
        problem = (
            f"no stream and no delete accounts for it: declare the stream, or `headend approve-cleanup {streamer}`"
        )
        return ArchiveMove(stream=name, problem=problem)
    machines = fleet.machines
    owner = fleet.renamed_to(name) or name
    found = fleet.stream(owner)
    holders = (
        [each.streamer for each in found[1].holders if not stands_in(each.role, found[0], found[2])] if found else []
    )
    writers = [other for other in holders if not machines.get(other, Machine()).settings.draining]
    chosen = [other for other in writers if other in machines and _config(fleet, other, owner).record]
    if not chosen:
        like = machines[streamer]
        namespace, labels = (found[0].namespace, found[0].labels) if found else (like.settings.namespace, like.labels)
        fitting = [other for other, machine in machines.items() if _may_take(machine, namespace, labels)]
        fitting.sort(key=lambda other: _rank(name, other, machines[other]))
        chosen = fitting[: 1 + (found[0].dvr.backups if found else 0)]
    if not chosen:
        problem = "no other streamer of its namespace and labels is online, uncordoned and has room on an archive disk"
        return ArchiveMove(stream=name, problem=problem)
    return ArchiveMove(
        stream=name,
        source=_peer(streamer, machines[streamer]),
        config=config,
        targets=[
            ArchiveTarget(peer=_peer(other, machines[other]), max_disk_percent=machines[other].settings.dvr_percent)
            for other in chosen
        ],
    )


def _config(fleet: Fleet, streamer: str, name: str) -> StreamConfig:
    entry = fleet.entry(streamer, name)
    return WatchConfigResponse.FromString(entry).streams[0] if entry else StreamConfig()


def _may_take(machine: Machine, namespace: str, labels: Iterable[str]) -> bool:
    def meets(ours: Iterable[str], theirs: Iterable[str]) -> bool:
        words = {re.sub("^(required|preferred)_", "", label) for label in theirs}
        return all(label.removeprefix("required_") in words for label in ours if label.startswith("required_"))

    fits = machine.settings.namespace == namespace and meets(labels, machine.labels) and meets(machine.labels, labels)
    return machine.online and machine.takes_archives and fits


def _rank(name: str, streamer: str, machine: Machine) -> tuple[bool, bool, bytes]:
    """Puts DVR streamers first, then those that hold some of the archive, and spreads the rest evenly.

    Beside DVR streamers, an ingest holds some seconds of each of its streams, and has no disks for the whole.
    """
    return machine.dvr_namespace is None, name not in machine.archives, blake2b(f"{name} {streamer}".encode()).digest()


def _peer(streamer: str, machine: Machine) -> Peer:
    return Peer(streamer=streamer, archive_url=machine.settings.address.archive_url)
