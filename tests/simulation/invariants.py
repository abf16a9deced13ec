"""Sees every commit, append and config as it happens, and fails the run at the first broken invariant."""

from collections import defaultdict
from dataclasses import fields
from functools import lru_cache

import msgpack

from headend.events.commits import checkpoint_in
from headend.events.topics import CLUSTER_CHANGES, STREAM_PREFIX, STREAMER_PREFIX, TERM_KEY
from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from headend.v1.layout_pb2 import ROLE_STANDBY, StreamLayout
from headend.wire.layout import ROLE_FROM_PROTO
from headend.wire.streamers import status_from_proto, streamer_from_proto
from headend.wire.streams import stream_from_proto
from tests.simulation.footage import Protection
from tests.simulation.handovers import missing_handovers
from tests.support.rules import COUNTED, violations

RULES = "every layout obeys the rules"
WRITES = "no acknowledged write is lost"
ORDER = "a topic never goes back"
STILL = "faults of the control plane move nothing"
NEWER = "no streamer gets an older config"
PLANNED = "a config holds what was planned"
KNOWN = "no agent is sent a role that it does not know"
HANDED = "a planned move to a ready standby is a handover"


class InvariantChecker:
    """Keeps its own copy of the database, both topics and the layouts, and checks each event against them."""

    def __init__(self, clock):
        self._clock = clock
        self.nothing_may_move = False
        self.committed = {0: {}}  # what the database has said by each revision, as records
        self.published, self.published_revision = {}, 0
        self.layouts, self.planned_revision = {}, 0
        self._roles = defaultdict(list)  # by revision, each layout made for it: streamer -> stream -> role
        self._plans = {}
        self._protection = Protection(clock)

    def commit(self, row):
        records, before = msgpack.unpackb(row.records), self.committed[row.follows]
        self.committed[row.revision] = _present(before | records)
        self._protection.commit(row.revision, records)
        text = "; ".join(_described(key, value) for key, value in sorted(records.items()))
        self._clock.log("database", f"r{row.revision}: {text}")
        for key, value in records.items():
            if self.nothing_may_move and key.startswith(STREAMER_PREFIX) and connection_in(value) == "offline":
                self._clock.fail(STILL, f"{key} was declared offline, and never stopped reporting")

    def deletion(self, name, start, end, revision):
        # A renderer that starts on a compacted topic may know of later settings than its revision says.
        self._protection.judge(name, start, end, range(revision, max(revision, self.published_revision) + 1))

    def acknowledged(self, request_id, revision, streams, streamers):
        self._clock.log("operator", f"{request_id} is acknowledged as r{revision}")
        self._clock.counts["writes"] += 1
        state = self.committed.get(revision, {})
        stored = streams_in(state) | streamers_in(state)
        if wrong := [name for name, item in (streams | streamers).items() if stored.get(name) != item]:
            self._clock.fail(WRITES, f"r{revision} does not hold {request_id}'s {wrong}")

    def plan(self, scheduler, outcome):
        """Remember a plan, which is checked if it reaches the log."""
        planner = scheduler.planner
        unmet = [_fields(demand) for demand in planner.unmet()]
        if outcome.records:  # by its checkpoint's value, since the list and the headers are made anew for the log
            self._plans[id(outcome.records[-1].value)] = outcome, unmet, _exemptions(planner)

    def append(self, topic, records):
        if [record.key for record in records] == [TERM_KEY]:
            return
        revision = checkpoint_in(records[-1]).revision
        values = {record.key: record.value for record in records[:-1]}
        if topic == CLUSTER_CHANGES:
            self._clock.log("log", f"settings up to r{revision}")
            if revision <= self.published_revision:
                self._clock.fail(ORDER, f"r{revision} was published after r{self.published_revision}")
            self.published, self.published_revision = _present(self.published | values), revision
            if self.published != self.committed[revision]:
                self._clock.fail(WRITES, f"the topic differs from the database at r{revision}")
        else:
            self._layout(revision, values, *self._plans.pop(id(records[-1].value)))

    def _layout(self, revision, values, outcome, unmet, exemptions):
        clock, before = self._clock, self.assignments()
        for key, value in values.items():
            if key.startswith(STREAM_PREFIX):
                self.layouts[key[len(STREAM_PREFIX) :]] = StreamLayout.FromString(value or b"")
        after = self.assignments()
        changes = [change._asdict() for own in outcome.changes.values() for change in own]
        text = "; ".join("{action} {stream} {role} on {streamer} ({cause})".format(**change) for change in changes)
        clock.log("log", f"layout for r{revision}: {text or 'as it was'}")
        clock.counts["layouts judged"] += 1
        clock.counts.update(f"cause: {change['cause']}" for change in changes if change["action"] == "remove")
        clock.counts["layouts with a handover"] += any(layout.handovers for layout in self.layouts.values())
        if revision < self.planned_revision:
            clock.fail(ORDER, f"a layout for r{revision} came after one for r{self.planned_revision}")
        self.planned_revision = revision
        self._roles[revision].append(self.roles_to_run())
        moved = [row for row in before if row["role"] in COUNTED and row not in after]
        if self.nothing_may_move and moved:
            clock.fail(STILL, f"{moved[0]} ended")
        cluster = _plain(self.committed[revision]) | {"assignments": before}
        for broken in violations(cluster, {"assignments": after, "changes": changes, "unmet": unmet}):
            if not any(broken.startswith(rule) and words in broken for rule, words in exemptions):
                clock.fail(RULES, broken)
        for broken in missing_handovers(cluster, changes, self.layouts):
            clock.fail(HANDED, broken)

    def assignments(self):
        return [
            {"stream": name, "streamer": held.streamer, "role": ROLE_FROM_PROTO[held.role].value}
            for name, layout in self.layouts.items()
            for held in layout.assignments
        ]

    def roles_to_run(self):
        roles = defaultdict(dict)
        for name, layout in self.layouts.items():
            for held in layout.assignments:
                roles[held.streamer][name] = held.role
            for move in layout.handovers:
                roles[move.from_streamer][name] = move.role
        return roles

    def config(self, streamer, old, new, knows_standby):
        clock, roles = self._clock, {name: entry.role for name, entry in sorted(new.streams.items())}
        text = ", ".join(f"{name} {ROLE_FROM_PROTO[role]}" for name, role in roles.items())
        clock.log(streamer, f"config of r{new.revision}: {text or 'empty'}")
        clock.counts["configs"] += 1
        if old and new.revision < old.revision:
            clock.fail(NEWER, f"{streamer} went from r{old.revision} to r{new.revision}")
        if ROLE_STANDBY in roles.values() and not knows_standby:
            clock.fail(KNOWN, f"{streamer} was given {roles}")
        # A renderer that starts on a compacted topic may know of a delete before the layout does.
        gone = {
            key[len(STREAM_PREFIX) :]
            for revision in range(new.revision + 1, self.published_revision + 1)
            for key, value in self.committed[revision].items()
            if key.startswith(STREAM_PREFIX) and _stream(value) is None
        }
        planned = [layout[streamer] for layout in self._roles[new.revision]]
        # A standby is left out if the agent does not know the role, or as far as the renderer knows, does not.
        states = [self.committed[each] for each in range(new.revision, max(new.revision, self.published_revision) + 1)]
        gone |= {
            name
            for wanted in planned
            for name, role in wanted.items()
            if role == ROLE_STANDBY and not (knows_standby and all(_may_stand_by(s, name, streamer) for s in states))
        }
        if not any(roles.items() <= wanted.items() and wanted.keys() - roles.keys() <= gone for wanted in planned):
            clock.fail(PLANNED, f"{streamer} was given {roles} for r{new.revision}, not one of {planned}")


def _exemptions(planner):
    """List the violations to ignore.

    The rule checker knows nothing of the flap backoff, which holds back relief and ranks a flapping streamer last.
    """
    state = planner.state
    return [
        *(("R7", f"is overloaded, and ('{name}',") for name in state.pinned),
        *(("R7", f"{name} is overloaded") for name in state.relief_exempt),
        *(("R4", f"passed over the preferred {name}") for name in state.flapping),
        *((rule, f"passed over {name},") for name in state.flapping for rule in ("R14", "R16")),
    ]


def _may_stand_by(state, name, streamer):
    stream, record = streams_in(state).get(name), state.get(STREAMER_PREFIX + streamer)
    return stream and stream.standby and record and _streamer(record)[1]["status"]["knows_standby"]


def _present(records):
    return {key: value for key, value in records.items() if value is not None}


def _fields(value):
    return {field.name: getattr(value, field.name) for field in fields(value)}


@lru_cache(maxsize=256)
def _stream(value):
    record = StreamRecord.FromString(value)
    return None if record.HasField("delete_time") else stream_from_proto(record.stream)


@lru_cache(maxsize=256)
def _streamer(value):
    message = StreamerRecord.FromString(value).streamer
    settings, status = streamer_from_proto(message), status_from_proto(message.status)
    running = {name: role.value for name, role in (status.running or {}).items()}
    plain = _fields(status) | {"running": running, "archives": sorted(status.archives)}
    return settings, _fields(settings) | {"limits": _fields(settings.limits), "status": plain}


def connection_in(value):
    return value and _streamer(value)[1]["status"]["connection"].value


def streams_in(state):
    streams = (_stream(value) for key, value in state.items() if key.startswith(STREAM_PREFIX))
    return {stream.name: stream for stream in streams if stream}


def streamers_in(state):
    streamers = (_streamer(value)[0] for key, value in state.items() if key.startswith(STREAMER_PREFIX))
    return {streamer.name: streamer for streamer in streamers}


def _plain(state):
    """Return the cluster in the form that the rule checker reads."""
    streams = [
        {"name": s.name, "labels": s.labels, "sources": s.sources, "disabled": s.disabled}
        | {"standby": s.standby, "priority": s.priority, "preemption": s.preemption.value}
        | ({"dvr": {"backups": s.dvr.backups, "retention": f"{s.dvr.retention.days}d"}} if s.dvr else {})
        for s in streams_in(state).values()
    ]
    streamers = [_streamer(value)[1] for key, value in state.items() if key.startswith(STREAMER_PREFIX)]
    return {"streams": streams, "streamers": streamers}


def _described(key, value):
    if value is None or not key.startswith(STREAMER_PREFIX):
        return key if value else f"{key} deleted"
    status = _streamer(value)[1]["status"]
    return f"{key} {status['connection']}, CPU {status['cpu_percent']:.0f}%, runs {' '.join(status['running']) or '-'}"
