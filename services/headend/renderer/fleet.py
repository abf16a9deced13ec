"""Every streamer's config, kept up to date at a cost in proportion to what a step touches."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from sys import intern

from google.protobuf.message import DecodeError

from headend.events.topics import CLUSTER_CHANGES, CLUSTER_KEY, HOLD_PREFIX, STREAM_PREFIX, STREAMER_PREFIX
from headend.events.validation import is_damaged, parse_record
from headend.renderer.config import Config, Edit
from headend.renderer.entries import RenderContext, render, render_unreadable
from headend.renderer.former_names import FormerNames, locate_former, render_former, with_former
from headend.renderer.holds import Holds, with_holds
from headend.renderer.inputs import EMPTY_LAYOUT, UNKNOWN_MACHINE, Layout, Machine, layout_of, machine_of
from headend.renderer.keys import Keys
from headend.renderer.pairing import Step, Values
from headend.v1.events_pb2 import ClusterRecord, StreamerRecord, StreamRecord
from headend.v1.layout_pb2 import ROLE_STANDBY, StreamLayout
from headend.v1.renderer_pb2 import FormerArchive
from headend.v1.stream_pb2 import Stream

log = logging.getLogger(__name__)

# The work between two pauses, counted in records and entries: some milliseconds.
SLICE = 1_000

_EMPTY = Config()


class Fleet:
    """Holds the streams, layouts and machines of the last step, and the config rendered from them for each streamer."""

    def __init__(self, archive_grace: timedelta) -> None:
        self.cluster_id = ""
        self.revision = 0
        self.secret_unreadable = False  # the cluster's secret cannot be read, so no config is fit to be sent
        self.changed: Iterable[str] = ()  # the streamers whose configs the last step changed
        self.holds = Holds(archive_grace)
        self._configs: dict[str, Config] = {}
        self._context = RenderContext(archive_grace)
        self._records: dict[str, bytes] = {}  # a parsed message takes several times the memory
        self._recording: dict[str, str] = {}  # the namespace of each stream that records
        self._layouts: dict[str, Layout] = {}
        self._with_standby: set[str] = set()  # the streams in whose layouts a streamer may have that role
        self._ever_standby: set[str] = set()  # the streamers that have had that role
        self._former_names = FormerNames()

    def config(self, streamer: str) -> Config:
        return self._configs.get(streamer, _EMPTY)

    @property
    def machines(self) -> Mapping[str, Machine]:
        return self._context.machines

    @property
    def secret(self) -> bytes:
        return self._context.keys.secret

    @property
    def keys(self) -> Keys:
        return self._context.keys

    def knows(self, streamer: str) -> bool:
        return streamer in self._context.machines or streamer in self._configs

    def may_run_standbys(self, streamer: str) -> bool:
        """Tells whether the streamer's config may hold the standby role, at no cost for one that never did."""
        return streamer in self._ever_standby

    def stream(self, name: str) -> tuple[Stream, Layout, RenderContext] | None:
        """Returns all that is needed to locate a stream, or None if it does not exist or cannot be read."""
        try:
            record = parse_record(StreamRecord, name, self._records[name])
        except (KeyError, DecodeError):
            return None
        if record.HasField("delete_time"):
            return None
        return record.stream, self._layouts.get(name, EMPTY_LAYOUT), self._context

    def stream_names(self) -> Iterable[str]:
        """Returns names among which are those of all streams."""
        return self._records.keys()

    def recording(self) -> Mapping[str, str]:
        """Returns the namespace of each stream that records."""
        return self._recording

    def held(self, name: str) -> tuple[Layout, RenderContext] | None:
        """Returns what is needed to locate the archive of a stream with a hold, which may have been deleted."""
        return (self._layouts.get(name, EMPTY_LAYOUT), self._context) if self.holds.of(name) else None

    def renamed_to(self, name: str) -> str:
        return self._former_names.owner_of(name)

    def former_archives(self, name: str) -> list[FormerArchive]:
        return locate_former(self._former_names.of(name), self._layouts, self._context)

    def apply(self, step: Step) -> Iterator[None]:
        """Applies a step, and yields wherever the caller may pause. Run it to its end before the next step.

        The configs change only after the last yield, so a watcher never sees half a step.
        """
        settings, layouts = self._as_difference(step) if step.whole else (step.settings, step.layouts)
        records: Values = {}
        stale: dict[str, None] = {}  # the streams to render, in an order that does not vary from run to run
        edits: defaultdict[str, Edit] = defaultdict(Edit)
        secret = self.secret
        if CLUSTER_KEY in settings and self._set_cluster(settings[CLUSTER_KEY]):
            stale.update(dict.fromkeys(self._layouts))
        if secret != self.secret:  # every version is keyed with it
            edits.update((streamer, Edit()) for streamer, config in self._configs.items() if config.entries)
        dvr_changed = False
        work = 0
        for key, value in settings.items():
            if key.startswith(STREAM_PREFIX):
                name = intern(key[len(STREAM_PREFIX) :])
                records[name], stale[name] = value, None
            elif key.startswith(STREAMER_PREFIX):
                dvr_changed |= self._set_machine(intern(key[len(STREAMER_PREFIX) :]), value, stale)
                work += 4 + len(value or b"") // 100
            elif key.startswith(HOLD_PREFIX):
                stale[self.holds.take(key[len(HOLD_PREFIX) :], value)] = None
            if (work := work + 1) >= 4 * SLICE:
                work = 0
                yield
        if dvr_changed:
            self._mark_dvr_changes(stale)
        stale.update(dict.fromkeys(self.holds.expire()))
        stale.update(dict.fromkeys(self._former_names.of_any(records.keys())))
        for key in layouts:
            if key.startswith(STREAM_PREFIX):
                stale[intern(key[len(STREAM_PREFIX) :])] = None

        owners = self._former_names.owners_of(stale.keys())
        for name in stale:
            work += 1 + self._refresh(name, records, layouts, edits)
            if work >= SLICE:
                work = 0
                yield
        for name in sorted(owners | self._former_names.owners_of(stale.keys())):  # before this step, and after it
            work += 1 + self._refresh_former(name, edits)
            if work >= SLICE:
                work = 0
                yield
        self._publish(step, edits)

    def _as_difference(self, step: Step) -> tuple[Values, Values]:
        """Turns a whole state into a difference from the one held, by adding a removal for all that it lacks."""
        settings: Values = dict.fromkeys(STREAM_PREFIX + name for name in self._records)
        settings.update(dict.fromkeys(STREAMER_PREFIX + name for name in self._context.machines))
        settings.update(dict.fromkeys(HOLD_PREFIX + key for key in self.holds.all_keys()))
        settings[CLUSTER_KEY] = None
        layouts: Values = dict.fromkeys(STREAM_PREFIX + name for name in self._layouts)
        return settings | step.settings, layouts | step.layouts

    def _set_cluster(self, value: bytes | None) -> bool:
        """Takes in the cluster's record, and tells whether every key or every retention has changed."""
        context, damaged = self._context, is_damaged(CLUSTER_CHANGES, CLUSTER_KEY, value)
        self.secret_unreadable = damaged and not self.secret
        if damaged:
            log.warning("skipped the unreadable record of the cluster")
            return False
        record = ClusterRecord.FromString(value or b"")
        before, context.restore_nanos = context.restore_nanos, record.restore_time.ToNanoseconds()
        return context.keys.take_cluster(record) or context.restore_nanos != before

    def _set_machine(self, streamer: str, value: bytes | None, stale: dict[str, None]) -> bool:
        """Mark the streams that the change touches, and tell whether it touches the set of DVR streamers."""
        machines = self._context.machines
        old, new = machines.get(streamer, UNKNOWN_MACHINE), UNKNOWN_MACHINE
        if value is None:
            machines.pop(streamer, None)
        else:
            try:
                new = machines[streamer] = machine_of(parse_record(StreamerRecord, streamer, value).streamer)
            except DecodeError:
                log.warning("skipped the unreadable record of the streamer %r", streamer)
                return False
        entries = self.config(streamer).entries
        if new.settings != old.settings:
            stale.update((name, None) for name in entries if streamer not in self._layouts[name].edges)
        if new.settings.knows_standby and not old.settings.knows_standby:  # it has no entry for such a role yet
            waiting = (name for name in self._with_standby if _is_standby(streamer, self._layouts[name]))
            stale.update(dict.fromkeys(sorted(waiting)))
        changed = (old.archives ^ new.archives) | (old.recording ^ new.recording)
        stale.update((name, None) for name in sorted(changed) if name in entries)
        self._forget_if_unused(streamer)
        return new.dvr_namespace != old.dvr_namespace

    def _mark_dvr_changes(self, stale: dict[str, None]) -> None:
        """Find the namespaces in which ingests may start or stop writing, and mark their streams."""
        context = self._context
        namespaces = {m.dvr_namespace for m in context.machines.values() if m.dvr_namespace is not None}
        touched, context.dvr_namespaces = namespaces.symmetric_difference(context.dvr_namespaces), namespaces
        if touched:
            stale.update((name, None) for name, namespace in self._recording.items() if namespace in touched)

    def _refresh(self, name: str, records: Values, layouts: Values, edits: defaultdict[str, Edit]) -> int:
        """Take in one stream's new records, and note how its entries change. Returns how many it has."""
        before = layout = self._layouts.get(name, EMPTY_LAYOUT)
        if (key := STREAM_PREFIX + name) in layouts:
            layout = self._set_layout(name, layouts[key])
        own = None  # the record, unless it is a former name's or cannot be read
        try:
            record = self._record(name, records)
            self._former_names.note(name, owner := record.renamed_to if record else "")
            if not owner:
                entries, own = render(name, record, layout, self._context), record
            elif present := self._record(owner, records):
                entries = render_former(name, present, layout, self._context)
            else:
                entries = render_unreadable(name, layout)
        except DecodeError:
            entries = render_unreadable(name, layout)
        if holds := self.holds.of(name):
            exists = own is not None and not own.HasField("delete_time")
            entries = with_holds(name, entries, holds, self._context, takes_links=exists)
        if former := self._former_names.of(name):
            entries = with_former(entries, former, self._layouts, self._context)

        if before is EMPTY_LAYOUT:
            for streamer, entry in entries.items():
                edits[streamer].replace(name, None, entry)
            return len(entries)
        configs, kept = self._configs, None
        for streamer in [holder.streamer for holder in before.holders] + list(before.edges):
            old = configs.get(streamer, _EMPTY).entries.get(name)
            if old is not None and streamer not in entries:
                edits[streamer].replace(name, old, None)
            kept = old  # the last is an edge's, if there is one: an edge that joins shares it
        for streamer, entry in entries.items():
            old = configs.get(streamer, _EMPTY).entries.get(name)
            if old != entry:
                edits[streamer].replace(name, old, kept if kept == entry else entry)
        return len(entries)

    def _refresh_former(self, name: str, edits: defaultdict[str, Edit]) -> int:
        """Bring a stream's entries up to date with its former names, once all of those are. Returns how many it has."""
        layout, entries = self._layouts.get(name, EMPTY_LAYOUT), {}
        for streamer in [holder.streamer for holder in layout.holders] + list(layout.edges):
            edit = edits.get(streamer) or Edit()
            entry = edit.entries.get(name) or self.config(streamer).entries.get(name)
            if entry and name not in edit.removed:
                entries[streamer] = entry
        for streamer, entry in with_former(entries, self._former_names.of(name), self._layouts, self._context).items():
            if entry != entries[streamer]:
                edits[streamer].replace(name, entries[streamer], entry)
        return len(entries)

    def _set_layout(self, name: str, value: bytes | None) -> Layout:
        try:
            layout = EMPTY_LAYOUT if value is None else layout_of(parse_record(StreamLayout, name, value))
        except DecodeError:
            log.warning("skipped the unreadable layout of the stream %r", name)
            return self._layouts.get(name, EMPTY_LAYOUT)
        if layout == EMPTY_LAYOUT:
            self._layouts.pop(name, None)
        else:
            self._layouts[name] = layout
        if layout.standby or layout.leaving:
            self._with_standby.add(name)
            self._ever_standby.update(holder.streamer for holder in layout.holders if holder.role == ROLE_STANDBY)
        else:
            self._with_standby.discard(name)
        return layout

    def _record(self, name: str, updates: Values) -> StreamRecord | None:
        """Returns the stream's last readable record. Raises DecodeError if it has only had an unreadable one."""
        value = updates[name] if name in updates else self._records.get(name)
        if value is None:
            self._records.pop(name, None)
            self._recording.pop(name, None)
            self.keys.take_stream(name, None)
            return None
        try:
            record = parse_record(StreamRecord, name, value)
            stream = record.stream
        except DecodeError:
            log.warning("skipped the unreadable record of the stream %r", name)
            return parse_record(StreamRecord, name, self._records.setdefault(name, value))
        self._records[name] = value
        if name in updates:
            self._context.keys.take_stream(name, record)
        if stream.HasField("dvr"):
            self._recording[name] = intern(stream.namespace)
        else:
            self._recording.pop(name, None)
        return record

    def _publish(self, step: Step, edits: dict[str, Edit]) -> None:
        for streamer, edit in edits.items():
            if streamer not in self._configs:
                self._configs[streamer] = Config()
            self._configs[streamer].apply(edit, self.secret)
            self._forget_if_unused(streamer)
        self.cluster_id, self.revision, self.changed = step.cluster_id, step.revision, tuple(edits)

    def _forget_if_unused(self, streamer: str) -> None:
        if streamer not in self._context.machines and not self.config(streamer).entries:
            self._configs.pop(streamer, None)
            if streamer in self._ever_standby and not any(
                _is_standby(streamer, self._layouts[name]) for name in self._with_standby if name in self._layouts
            ):
                self._ever_standby.remove(streamer)


def _is_standby(streamer: str, layout: Layout) -> bool:
    return any(holder.streamer == streamer and holder.role == ROLE_STANDBY for holder in layout.holders)
