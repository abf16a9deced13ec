"""What must hold once the faults have stopped, worked out from the operator's writes and the machines themselves."""

from headend.client.config import retention_of
from headend.events.commits import Assembler
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES, STREAMER_PREFIX
from headend.renderer.fleet import Fleet
from headend.renderer.pairing import Step
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.layout_pb2 import ROLE_STANDBY
from headend.v1.renderer_pb2 import WatchConfigResponse
from headend.wire.layout import ROLE_FROM_PROTO
from tests.simulation.footage import GRACE
from tests.simulation.invariants import connection_in, streamers_in, streams_in


def not_converged(world):
    """Describe the first thing that is not yet right, or return None."""
    return next(_differences(world), None)


def _differences(world):
    checker, operator = world.checker, world.operator
    if operator.busy:
        yield "a write is still not acknowledged"
    if not world.tables.revision == checker.published_revision == checker.planned_revision:
        yield f"the database is at r{world.tables.revision}, and the layout at r{checker.planned_revision}"
    if any(layout.handovers for layout in checker.layouts.values()):
        yield "a handover is still under way"
    # A deleted machine that still runs announces itself again, unapproved.
    listed = {n: m for n, m in streamers_in(checker.published).items() if m.approved or n in operator.streamers}
    if (streams_in(checker.published), listed) != (operator.streams, operator.streamers):
        yield "the topic does not hold what the operator wrote"
    running = [machine for name, machine in world.machines.items() if world.network.hosts[name].alive]
    for name, machine in world.machines.items():
        record = checker.published.get(STREAMER_PREFIX + name)
        if (connection_in(record) or "offline") != ("online" if machine in running else "offline"):
            yield f"{name} is taken to be {connection_in(record)}"
    for machine in running:
        status = StreamerRecord.FromString(checker.published[STREAMER_PREFIX + machine.name]).streamer.status
        if (list(status.streams.entries), set(status.archives.names)) != (machine.running(), machine.archives):
            yield f"the topic does not hold what {machine.name} runs and stores"
        if machine.config is None:
            yield f"{machine.name} has no config"
        due = _due(machine.name, checker.assignments(), operator, {each.name for each in running})
        if (held := _essentials(machine.config)) != due:
            yield f"{machine.name} holds {held}, not {due}"
        yield from _unkept(machine, operator)
    fleet = _from_scratch(world.broker)
    for machine in running:
        fresh = fleet.config(machine.name)
        entries = WatchConfigResponse.FromString(b"".join(fresh.entries.values())).streams
        if (machine.config.streams, machine.config.version) != ({e.name: e for e in entries}, fresh.version):
            yield f"{machine.name}'s config is not what a new renderer makes from the compacted topics"


def _essentials(config):
    return {
        name: (
            ROLE_FROM_PROTO[entry.role].value,
            tuple(entry.sources),
            (entry.ingest.streamer, entry.standby.streamer),
            entry.record_when_standing_in if entry.role == ROLE_STANDBY else entry.record,
        )
        for name, entry in sorted(config.streams.items())
    }


def _unkept(machine, operator):
    """What a standby has written must be served and aged like any archive of its stream."""
    for name, entry in machine.config.streams.items():
        if entry.role == ROLE_STANDBY and operator.streams[name].dvr and name in machine.archives:
            retention = retention_of(entry)
            if not (entry.serve_archive and retention.HasField("max_age")):
                yield f"the standby on {machine.name} does not serve and age its archive of {name}"


def _due(streamer, assignments, operator, running):
    """Each role with its sources, the ingest and standby that it is told of, and whether it may record.

    No product code says so.
    """
    ingests = {row["stream"]: row["streamer"] for row in assignments if row["role"] == "ingest"}
    standbys = {row["stream"]: row["streamer"] for row in assignments if row["role"] == "standby"}
    has_dvr = any(machine.kind == "dvr" and machine.approved for machine in operator.streamers.values())
    copies = (row for row in assignments if row["role"] in ("dvr_record", "dvr_backup") and row["streamer"] in running)
    copied = {row["stream"] for row in copies} if has_dvr else ()
    due = {}
    for name, role in sorted((row["stream"], row["role"]) for row in assignments if row["streamer"] == streamer):
        if role in ("ingest", "standby"):
            due[name] = (
                role,
                operator.streams[name].sources,
                (ingests[name] if role == "standby" else "", ""),
                bool(operator.streams[name].dvr) and name not in copied,
            )
        elif role in ("dvr_parts", "dvr_cleanup"):
            due[name] = role, (), ("", ""), False
        else:
            due[name] = role, (), (ingests[name], standbys.get(name, "")), role != "edge"
    return due


def _from_scratch(broker):
    commits = []
    for name in (CLUSTER_CHANGES, ASSIGNMENTS):
        assembler = Assembler()
        broker.topics[name].compact()
        assembler.add(broker.topics[name].records)
        commits.append(assembler.take())
    fleet, end = Fleet(GRACE), commits[1].checkpoint
    list(fleet.apply(Step(dict(commits[0].values), dict(commits[1].values), end.cluster_id, end.revision, whole=True)))
    return fleet
