"""The streamers' configs, kept up to date at a cost in proportion to what a step touches.

A config is rendered when it is first asked for, and edited by each step from then on. So a replay renders nothing, and
a replica pays only for the streamers that it serves.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import chain, filterfalse
from sys import intern

from google.protobuf.message import DecodeError

from headend.events.topics import CLUSTER_CHANGES, CLUSTER_KEY, HOLD_PREFIX, STREAM_PREFIX, STREAMER_PREFIX
from headend.events.validation import is_damaged, parse_record
from headend.renderer.config import Config, Edit
from headend.renderer.edits import Edits
from headend.renderer.entries import EDGES, RenderContext, render, render_unreadable
from headend.renderer.former_names import locate_former, render_former, with_former
from headend.renderer.holds import Holds, with_holds
from headend.renderer.inputs import EMPTY_LAYOUT, UNKNOWN_MACHINE, Holder, Layout, Machine, machine_of
from headend.renderer.keys import Keys
from headend.renderer.layouts import LayoutParser, Layouts
from headend.renderer.pairing import Step, Values
from headend.renderer.records import Records
from headend.v1.events_pb2 import ClusterRecord, StreamerRecord
from headend.v1.renderer_pb2 import FormerArchive
from headend.v1.stream_pb2 import Stream

log = logging.getLogger(__name__)

# The work between two pauses, counted in streams: some milliseconds.
SLICE = 1_000

_EMPTY = Config()
_NAME_START = len(STREAM_PREFIX)

_Stale = dict[str, None]  # the streams to render, in an order that does not vary from run to run


class Fleet:
    """Holds the streams, layouts and machines of the last step, and the configs that have been rendered from them."""

    def __init__(self, archive_grace: timedelta, records_type: type[Records] = Records) -> None:
        self.cluster_id = ""
        self.revision = 0
        self.secret_unreadable = False  # the cluster's secret cannot be read, so no config is fit to be sent
        self.half_applied = False  # a step is under way, or has failed
        # The streamers whose configs the last step changed or, where they are not rendered, may have changed.
        self.changed: Iterable[str] = ()
        self.gone: Iterable[str] = ()  # the streamers that it left neither listed nor with a role
        self.holds = Holds(archive_grace)
        self._configs: dict[str, Config] = {}
        self._records = records_type()
        self._former_names = self._records.former_names
        self._on_hold, self._renamed = self.holds.streams(), self._former_names.owners()
        self._layouts = Layouts()
        self._context = RenderContext(archive_grace, Keys(versions_of=self._records.key_versions))

    def is_rendered(self, streamer: str) -> bool:
        return streamer in self._configs

    def config(self, streamer: str) -> Config:
        """Returns the streamer's config. Unless it `is_rendered`, call this only between steps."""
        if streamer not in self._configs:
            for _ in self.render_config(streamer):
                pass
        return self._configs.get(streamer, _EMPTY)

    def render_config(self, streamer: str) -> Iterator[None]:
        """Renders a config for the first time, and yields wherever the caller may pause. Apply no step meanwhile."""
        if streamer in self._configs:
            return
        twin = self._twin(streamer)
        edit = twin.as_edit() if twin else Edit()
        for count, (name, entry) in enumerate(() if twin else self._all_entries(streamer), 1):
            if entry:
                edit.add(name, entry)
            if not count % SLICE:
                yield
        if edit.entries or streamer in self.machines:
            config = self._configs[intern(streamer)] = Config()
            if edit.entries:
                config.apply([edit], self.secret)

    def _twin(self, edge: str) -> Config | None:
        """Returns the rendered config of another edge that has the same roles."""
        layouts = self._layouts
        if layouts.held_by(edge) or not (groups := layouts.groups_of(edge)):
            return None
        rendered = (other for other in groups[0] if other in self._configs and not layouts.held_by(other))
        return next((self._configs[other] for other in rendered if layouts.groups_of(other) == groups), None)

    def _all_entries(self, streamer: str) -> Iterator[tuple[str, bytes | None]]:
        layouts = self._layouts.by_stream
        for name in self._layouts.held_by(streamer):
            holders = (layout := layouts[name]).holders
            own = holders if len(holders) == 1 else _roles_of(streamer, layout)
            yield name, self._entries(name, layout, own, for_edges=False).get(streamer)
        for edges in self._layouts.groups_of(streamer):
            other = next((self._configs[edge] for edge in edges if edge in self._configs), None)
            for name in self._layouts.served_by(edges):
                yield name, other.entries.get(name) if other else self.entry(streamer, name)

    def entry(self, streamer: str, name: str) -> bytes | None:
        """Returns one entry of a config, without rendering the others."""
        if config := self._configs.get(streamer):
            return config.entries.get(name)
        layout = self._layouts.by_stream.get(name, EMPTY_LAYOUT)
        if streamer in layout.edges:
            return self._entries(name, layout, (), for_edges=True).get(EDGES)
        return self._entries(name, layout, _roles_of(streamer, layout), for_edges=False).get(streamer)

    def edges_with_entry(self, name: str) -> set[str]:
        """Returns the edges whose configs have the stream. It renders one entry at most, however many they are."""
        configs, edges = self._configs, self._layouts.by_stream.get(name, EMPTY_LAYOUT).edges
        found = {edge for edge in edges if edge in configs and name in configs[edge].entries}
        unrendered = [edge for edge in edges if edge not in configs]
        return found.union(unrendered) if unrendered and self.entry(unrendered[0], name) else found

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
        """Tells whether the streamer is listed or has an entry. It may render its `config`."""
        return streamer in self._context.machines or bool(self.config(streamer).entries)

    def may_run_standbys(self, streamer: str) -> bool:
        """Tells whether the streamer's config may hold the standby role, at no cost for one that never did."""
        return self._layouts.was_standby(streamer)

    def stream(self, name: str) -> tuple[Stream, Layout, RenderContext] | None:
        """Returns all that is needed to locate a stream, or None if it does not exist or cannot be read."""
        record = self._records.readable(name)
        if record is None or record.HasField("delete_time"):
            return None
        return record.stream, self._layouts.by_stream.get(name, EMPTY_LAYOUT), self._context

    def stream_names(self) -> Iterable[str]:
        """Returns names among which are those of all streams."""
        return self._records.names()

    def recording(self) -> Mapping[str, str]:
        """Returns the namespace of each stream that records."""
        return self._records.recording()

    def find_recording(self) -> Iterator[None]:
        """Does the work of `recording`, and yields wherever the caller may pause."""
        return self._records.read_ahead(4 * SLICE)

    def held(self, name: str) -> tuple[Layout, RenderContext] | None:
        """Returns what is needed to locate the archive of a stream with a hold, which may have been deleted."""
        return (self._layouts.by_stream.get(name, EMPTY_LAYOUT), self._context) if self.holds.of(name) else None

    def renamed_to(self, name: str) -> str:
        return self._former_names.owner_of(name)

    def former_archives(self, name: str) -> list[FormerArchive]:
        return locate_former(self._former_names.of(name), self._layouts.by_stream, self._context)

    def apply(self, step: Step) -> Iterator[None]:
        """Applies a step, and yields wherever the caller may pause. Run it to its end before the next step.

        The configs change only after the last yield, so a watcher never sees half a step.
        """
        self.half_applied = True
        settings, layouts = self._as_difference(step) if step.whole else (step.settings, step.layouts)
        stale: _Stale = {}
        moved: dict[str, Layout] = {}  # the layouts before this step, where it changes them
        unlisted: list[str] = []
        edits, secret = Edits(self._configs), self.secret
        if CLUSTER_KEY in settings and self._set_cluster(settings[CLUSTER_KEY]):
            stale.update(dict.fromkeys(self._layouts.by_stream))
        if secret != self.secret:  # every version is keyed with it
            edits.of_holder.update((streamer, Edit()) for streamer, config in self._configs.items() if config.entries)
        yield from self._take_settings(settings, stale, unlisted)
        yield from self._take_layouts(layouts, moved)
        if step.disposable:  # so that the entries reuse their memory
            for values in (settings, layouts, step.settings, step.layouts):
                values.clear()
        if step.whole and not self._configs:
            edits.unrendered = dict.fromkeys(self._layouts.streamers())
        else:
            yield from self._refresh_all(stale, moved, edits)
        self._publish(step, edits, unlisted)

    def _as_difference(self, step: Step) -> tuple[Values, Values]:
        """Turns a whole state into a difference from the one held, by adding a removal for all that it lacks."""
        settings = chain(
            (STREAM_PREFIX + name for name in self._records.names()),
            (STREAMER_PREFIX + name for name in self._context.machines),
            (HOLD_PREFIX + key for key in self.holds.all_keys()),
            [CLUSTER_KEY],
        )
        layouts = (STREAM_PREFIX + name for name in self._layouts.by_stream)
        return _with_removals(step.settings, settings), _with_removals(step.layouts, layouts)

    def _take_settings(self, settings: Values, stale: _Stale, unlisted: list[str]) -> Iterator[None]:
        """Takes in the records of inventory's topic, marks the streams that they touch, and lists deleted streamers."""
        take_record, dvr_changed, work = self._records.take, False, 0
        for key, value in settings.items():
            if key.startswith(STREAM_PREFIX):
                if take_record(name := intern(key[_NAME_START:]), value):
                    stale[name] = None
            elif key.startswith(STREAMER_PREFIX):
                dvr_changed |= self._set_machine(streamer := intern(key[len(STREAMER_PREFIX) :]), value, stale)
                if value is None:
                    unlisted.append(streamer)
                work += 20 + len(value or b"") // 20
            elif key.startswith(HOLD_PREFIX):
                stale[self.holds.take(key[len(HOLD_PREFIX) :], value)] = None
            if (work := work + 1) >= 8 * SLICE:
                work = 0
                yield
        stale.update(dict.fromkeys(chain(self.holds.expire(), self._former_names.take_losers())))
        if dvr_changed:
            yield from self._mark_dvr_changes(stale)

    def _take_layouts(self, layouts: Values, moved: dict[str, Layout]) -> Iterator[None]:
        take, parser = self._layouts.take, LayoutParser()
        for count, (key, value) in enumerate(layouts.items(), 1):
            if key.startswith(STREAM_PREFIX) and (before := take(name := intern(key[_NAME_START:]), value, parser)):
                moved[name] = before
            if not count % SLICE:
                yield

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

    def _set_machine(self, streamer: str, value: bytes | None, stale: _Stale) -> bool:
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
        held = self._layouts.held_by(streamer)
        if new.settings != old.settings:
            stale.update(dict.fromkeys(held))
        elif changed := (old.archives ^ new.archives) | (old.recording ^ new.recording):
            stale.update((name, None) for name in sorted(changed) if name in held)
        return new.dvr_namespace != old.dvr_namespace

    def _mark_dvr_changes(self, stale: _Stale) -> Iterator[None]:
        """Find the namespaces in which ingests may start or stop writing, and mark their streams."""
        context = self._context
        namespaces = {m.dvr_namespace for m in context.machines.values() if m.dvr_namespace is not None}
        touched, context.dvr_namespaces = namespaces.symmetric_difference(context.dvr_namespaces), namespaces
        if touched and self._layouts.by_stream:  # a replay has none yet
            yield from self.find_recording()
            stale.update((name, None) for name, namespace in self.recording().items() if namespace in touched)

    def _refresh_all(self, stale: _Stale, moved: dict[str, Layout], edits: Edits) -> Iterator[None]:
        former = self._former_names
        stale.update(dict.fromkeys(former.of_any(stale.keys())))
        stale.update(dict.fromkeys(sorted(former.owners_of(stale.keys()) | former.owners_of(moved.keys()))))
        for count, name in enumerate(chain(stale, filterfalse(stale.__contains__, moved)), 1):
            if (before := moved.get(name)) is EMPTY_LAYOUT:
                self._add(name, edits)
            else:
                self._refresh(name, before, name in stale, edits)
            if not count % SLICE:
                yield

    def _add(self, name: str, edits: Edits) -> None:
        """Notes the entries of a stream that had no layout."""
        layout = self._layouts.by_stream[name]
        edges = edits.of_edges((), layout.edges) if layout.edges else None
        holders, for_edges = edits.rendered(layout.holders), edges is not None and edges.wanted
        if holders or for_edges:
            entries = self._entries(name, layout, holders, for_edges)
            if edges:
                edges.replace(name, entries.pop(EDGES, None))
            for streamer, entry in entries.items():
                edits.of_holder[streamer].add(name, entry)

    def _refresh(self, name: str, before: Layout | None, stale: bool, edits: Edits) -> None:
        """Notes how one stream's entries change. Unless it is `stale`, only its layout has changed, from `before`."""
        configs, layout = self._configs, self._layouts.by_stream.get(name, EMPTY_LAYOUT)
        before = before or layout
        edges = edits.of_edges(before.edges, layout.edges) if before.edges or layout.edges else None
        if edges and not stale and before.has_holders_of(layout):
            if edges.known or not edges.wanted:
                edges.replace(name, edges.entries.get(name))
            else:
                edges.replace(name, self._entries(name, layout, (), for_edges=True).get(EDGES))
            return
        holders, for_edges = edits.rendered(layout.holders), edges is not None and edges.wanted
        entries = self._entries(name, layout, holders, for_edges) if holders or for_edges else {}
        if edges:
            edges.replace(name, entries.pop(EDGES, None))
        for streamer in dict.fromkeys(holder.streamer for holder in edits.rendered(before.holders)):
            if (old := configs[streamer].entries.get(name)) != (new := entries.pop(streamer, None)):
                edits.of_holder[streamer].replace(name, old, new)
        for streamer, entry in entries.items():
            edits.of_holder[streamer].add(name, entry)

    def _entries(self, name: str, layout: Layout, holders: Sequence[Holder], for_edges: bool) -> dict[str, bytes]:
        """Returns a stream's entries for some of its holders, and perhaps that for `EDGES`."""
        context, own = self._context, None  # the record, unless it is a former name's or cannot be read
        try:
            record = self._records.parsed(name)
            if record is None or not record.renamed_to:
                entries, own = render(name, record, layout, context, holders, for_edges), record
            elif present := self._records.parsed(record.renamed_to):
                entries = render_former(name, present, holders, context)
            else:
                entries = render_unreadable(name, holders)
        except DecodeError:
            log.warning("skipped the unreadable record of the stream %r", name)
            entries = render_unreadable(name, holders)
        if name in self._on_hold:
            exists = own is not None and not own.HasField("delete_time")
            entries = with_holds(name, entries, self.holds.of(name), context, takes_links=exists)
        if name in self._renamed:
            entries = with_former(entries, self._former_names.of(name), self._layouts.by_stream, context)
        return entries

    def _publish(self, step: Step, edits: Edits, unlisted: list[str]) -> None:
        changed, secret = edits.by_streamer(), self.secret
        for streamer, own in changed.items():
            self._configs[streamer].apply(own, secret)
        self.cluster_id, self.revision, self.changed = step.cluster_id, step.revision, (*changed, *edits.unrendered)
        unlisted += (streamer for streamer in self.changed if streamer not in self._context.machines)
        for streamer in unlisted:
            if not self._configs.get(streamer, _EMPTY).entries:
                self._configs.pop(streamer, None)
        self.gone = [each for each in unlisted if each not in self.machines and not self._layouts.has_role(each)]
        self._layouts.forget(self.gone)
        self.half_applied = False


def _roles_of(streamer: str, layout: Layout) -> list[Holder]:
    return [holder for holder in layout.holders if holder.streamer == streamer]


def _with_removals(values: Values, held: Iterable[str]) -> Values:
    removals: Values = {key: None for key in held if key not in values}
    return values | removals if removals else values
