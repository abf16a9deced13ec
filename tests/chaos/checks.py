"""Judges the history of a run. It reads nothing but that history."""

import itertools
import time
from bisect import bisect_left
from collections import Counter, defaultdict

from headend.events.topics import STREAM_PREFIX, STREAMER_PREFIX
from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from headend.v1.layout_pb2 import StreamLayout
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE
from tests.chaos.history import COUNTED, MOVES, PLANNER, RECORDINGS, WRITES, overlap

# For this share of `--offline-after`, a streamer must have failed before it is called offline. The rest allows for the
# interval between reports, and for reconnecting.
FAILED_SHARE = 0.6
# If the proxies stood still for this share of that time, the machine may have silenced the streamer.
STALLED_SHARE = 0.25


def judge(history, timing, *, complete=True):
    """Unless the run was `complete`, and so converged, writes may still be on their way to the topics."""
    if complete:
        check_writes(history)
        check_operations(history)
    check_planners(history)
    check_moves(history, offline_revisions(history, timing.offline_after))
    check_configs(history)
    check_recordings(history, timing.archive_grace)


def clock(seconds):
    return time.strftime("%H:%M:%S", time.localtime(seconds))


def check_writes(history):
    """Each write has a revision of its own, and is in the first append that reaches it, unless a later write is."""
    for revision, count in Counter(write.revision for write in history.writes).items():
        if count > 1:
            history.violate(WRITES, f"{count} writes were acknowledged with revision {revision}")
    revisions = [commit.revision for commit in history.changes]
    for before, after in itertools.pairwise(revisions):
        if after <= before:
            history.violate(WRITES, f"inventory published revision {after} after {before}")
    last = {(bisect_left(revisions, write.revision), write.stream): write for write in history.writes}
    for (index, stream), write in last.items():
        value = history.changes[index].values.get(STREAM_PREFIX + stream) if index < len(revisions) else None
        record = StreamRecord.FromString(value or b"")
        if (None if record.HasField("delete_time") else record.stream.title) != write.title:
            history.violate(WRITES, f"the topic lacks revision {write.revision}, of {stream}, sent {clock(write.sent)}")


def check_operations(history):
    types = defaultdict(list)
    for name, kind in history.responses:
        types[name].append(kind)
    for name in history.operations:
        if types[name] != ["response.acknowledge", "response.blob.container.create.success"]:
            history.violate(WRITES, f"the responses to the operation {name} are {types[name]}")


def check_planners(history):
    """No writer appends after its successor, no plan goes back in time, and each layout continues the last."""
    terms = [writer for writer, _ in itertools.groupby(plan.writer for plan in history.plans)]
    history.counts["planners' terms"] = len(terms)
    for writer, count in Counter(terms).items():
        if count > 1:
            history.violate(PLANNER, f"the producer {writer} appended plans again after another had")
    for before, after in itertools.pairwise(history.plans):
        if after.revision < before.revision:
            history.violate(PLANNER, f"revision {after.revision} was planned after {before.revision}")
    for plan, stream, before, after in _layout_changes(history):
        if before.changes and after.changes and before.changes[-1] not in after.changes:
            history.violate(PLANNER, f"the plan of revision {plan.revision} ignores the last layout of {stream}")


def offline_revisions(history, offline_after):
    """Check that only failed streamers were called offline. Return each streamer with each revision at which it was."""
    offline, known, found = set(), set(), set()
    for commit in history.changes:
        for name, record in _decoded(commit, STREAMER_PREFIX, StreamerRecord):
            status = record.streamer.status
            if status.connection != CONNECTION_OFFLINE:
                offline.discard(name)
                known.add(name)
            elif name in known - offline:
                offline.add(name)
                _check_failure(history, name, status.connection_change_time.ToMilliseconds() / 1000, offline_after)
        found |= {(name, commit.revision) for name in offline}
    return found


def _check_failure(history, name, when, offline_after):
    history.counts["streamers called offline"] += 1
    failed = overlap(history.failures[name], when - offline_after, when)
    if failed < FAILED_SHARE * offline_after:
        text = f"{name} was called offline at {clock(when)}, having failed for {failed:.0f} s of {offline_after} s"
        if (stalled := overlap(history.stalls, when - offline_after, when)) >= STALLED_SHARE * offline_after:
            history.doubts.append(f"{text}, but the machine stalled for {stalled:.0f} s")
        else:
            history.violate(MOVES, text)


def check_moves(history, offline):
    """A streamer loses a role only when it is offline, or to take the role of one that is."""
    deleted = {write.stream: write.revision for write in history.writes if write.title is None}
    for plan, stream, before, after in _layout_changes(history):
        if stream in deleted and deleted[stream] <= plan.revision:
            continue
        held, holds = _holders(before), _holders(after)
        losers = {name for name, role in held.items() if holds.get(name) != role}
        failed = {name for name in losers if (name, plan.revision) in offline}
        history.counts["roles failed over"] += len(failed)
        for name in losers - failed:
            if holds.get(name) not in {held[other] for other in failed}:
                history.violate(MOVES, f"{stream} left {name} at revision {plan.revision}, though that was not offline")


def check_configs(history):
    """What a renderer gives a streamer is what a plan of that revision gave it.

    It may lack a stream that was deleted later: a renderer that starts while no placement leads has only the newest
    settings to render the last layout with.
    """
    deleted = {write.stream for write in history.writes if write.title is None}
    planned, layouts = defaultdict(list), {}
    for plan in history.plans:
        changed = {stream: _holders(layout) for stream, layout in _decoded(plan, STREAM_PREFIX, StreamLayout)}
        layouts = {stream: held for stream, held in (layouts | changed).items() if held}
        planned[plan.revision].append(layouts)
    for renderer, name, revision, roles in history.configs:
        allowed = [
            {(stream, held[name]) for stream, held in each.items() if name in held} for each in planned[revision]
        ]
        if not any(roles <= each and {stream for stream, _ in each - roles} <= deleted for each in allowed):
            history.violate(MOVES, f"{renderer} gave {name} {sorted(roles)} at revision {revision}, not {allowed}")


def check_recordings(history, grace):
    """A segment stays for its stream's retention, or until the stream has been deleted for the grace period."""
    deleted = {write.stream: write.sent for write in history.writes if write.title is None}
    for gone in history.deletions:
        expiry = gone.start + history.retentions[gone.stream]
        due = min(expiry, deleted.get(gone.stream, expiry) + grace)
        if gone.noticed < due:
            early = f"{due - gone.noticed:.0f} s early, by {clock(gone.noticed)}"
            history.violate(RECORDINGS, f"{gone.streamer} deleted a segment of {gone.stream} {early}")
        else:
            history.counts[f"segments deleted after {'retention' if due == expiry else 'the grace period'}"] += 1


def _decoded(commit, prefix, kind):
    """A key that was deleted gives an empty message."""
    for key, value in commit.values.items():
        if key.startswith(prefix):
            yield key.removeprefix(prefix), kind.FromString(value or b"")


def _layout_changes(history):
    layouts = defaultdict(StreamLayout)
    for plan in history.plans:
        for stream, layout in _decoded(plan, STREAM_PREFIX, StreamLayout):
            yield plan, stream, layouts[stream], layout
            layouts[stream] = layout


def _holders(layout):
    return {each.streamer: each.role for each in layout.assignments if each.role in COUNTED}
