"""Applies edits of streams and streamers to the state, and finds the streams whose roles must be reviewed."""

from collections.abc import Mapping

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Stream
from headend.model.streamer import Kind, Status, Streamer, is_addressable
from headend.placement.planner.rules.demands import EDGE, StreamState
from headend.placement.planner.rules.fit import NodeClass
from headend.placement.planner.rules.load import NO_ROOM, StreamerState
from headend.placement.planner.state.planner_state import State


class EditBatch:
    """Applies the edits of one run, and collects in `to_review` the streams that they affect."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.to_review: set[str] = set()  # streams whose counted roles have to be reviewed
        # New streams that hold no counted role. They have nothing to review, and are not in `to_review`.
        self.added: list[StreamState] = []
        # Whether the state was empty. Then only removals are in `to_review`, and the caller must look at every stream.
        self.was_first = False
        self._changed_classes: list[NodeClass] = []

    def apply(
        self, streamers: Mapping[str, tuple[Streamer, Status] | None], streams: Mapping[str, Stream | None]
    ) -> None:
        """Applies the edits. None stands for a removal."""
        self.was_first = not (self._state.streams or self._state.streamers)
        # Streamers come first, because what a stream needs and costs depends on the fleet.
        known_words = len(self._state.fleet.asked_words)
        for name in sorted(streamers):
            if (edit := streamers[name]) is None:
                self._remove_streamer(name)
            else:
                self._put_streamer(*edit)
        if self._changed_classes:
            streams = {**self._affected_by_fleet(len(self._state.fleet.asked_words) > known_words), **streams}
        if self.was_first:
            self._set_first_streams(streams)
        else:
            self._set_streams(streams)

    def _set_streams(self, streams: Mapping[str, Stream | None]) -> None:
        state = self._state
        known, counted_of, runners = state.streams, state.layout.counted_of, state.fleet.running.of
        dvr_namespaces, asked_words = state.dvr_namespaces, state.fleet.asked_words
        for name, settings in streams.items():
            if settings is None or name in counted_of or runners(name):
                self._set_stream(name, settings)
                self.to_review.add(name)
            else:
                holders = counted_of[name] = {}
                stream = known[name] = StreamState(settings, holders, dvr_namespaces, asked_words)
                self.added.append(stream)

    def _set_first_streams(self, streams: Mapping[str, Stream | None]) -> None:
        """Puts the streams into a state whose streamers are all new, and then sums up each streamer's load once."""
        state = self._state
        known, holders_of = state.streams, state.layout.counted_of.setdefault
        dvr_namespaces, asked_words = state.dvr_namespaces, state.fleet.asked_words
        for name, settings in streams.items():
            if settings is None:
                self.to_review.add(name)
            else:
                known[name] = StreamState(settings, holders_of(name, {}), dvr_namespaces, asked_words)
        for streamer in state.streamers.values():
            held, running = streamer.held, streamer.running
            kbps = cpu = fill = 0
            for sign, roles in () if held == running else ((1, held), (-1, running)):
                for name, role in roles.items():
                    if stream := known.get(name):
                        cost = stream.cost(role)
                        kbps, cpu = kbps + sign * cost[0], cpu + sign * cost[1]
            for name, role in held.items():
                if (stream := known.get(name)) and stream.archive_kbit:
                    fill += stream.fill(role)
            streamer.shift(kbps, cpu)
            streamer.shift_fill(fill)

    def _put_streamer(self, settings: Streamer, status: Status) -> None:
        state, name = self._state, settings.name
        (state.fleet.draining.add if settings.draining else state.fleet.draining.discard)(name)
        streamer = state.streamers.get(name)
        if streamer is None:
            self._add_streamer(settings, status)
            return
        old_settings, old_status, old_class = streamer.settings, streamer.status, streamer.node_class
        state.will_change(streamer)
        streamer.update(settings, status)
        if status != old_status:
            self._set_running(streamer, streamer.held if status.running is None else status.running)
            self._set_archives(name, old_status.archives, status.archives)
        if streamer.node_class != old_class:
            self._unindex(name, old_class)
            self._index(streamer)
        elif status.connection is not old_status.connection or status.archive_failing != old_status.archive_failing:
            self.to_review.update(streamer.held)
        elif is_addressable(settings, status) == is_addressable(old_settings, old_status):
            return
        for stream in status.archives:
            state.layout.touch(stream)

    def _add_streamer(self, settings: Streamer, status: Status) -> None:
        state, name = self._state, settings.name
        streamer = StreamerState(settings, status, state.layout.counted_on.setdefault(name, {}))
        state.streamers[name] = streamer
        streamer.flapping = name in state.flapping
        self._set_running(streamer, streamer.held if status.running is None else status.running)
        self._set_archives(name, frozenset(), status.archives)
        self._index(streamer)
        state.will_change(streamer)

    def _remove_streamer(self, name: str) -> None:
        if streamer := self._state.streamers.pop(name, None):
            self._state.fleet.draining.discard(name)
            self._set_running(streamer, {})
            self._set_archives(name, streamer.status.archives, frozenset())
            self._unindex(name, streamer.node_class)
            self._state.changed_streamers.add(name)

    def _index(self, streamer: StreamerState) -> None:
        """Adds a streamer to the indexes under its current node class."""
        self._state.fleet.add_to_pool(streamer)
        self._state.ranking.add(streamer)
        self._state.room_before[streamer.name] = NO_ROOM
        self._changed_classes.append(streamer.node_class)

    def _unindex(self, name: str, node_class: NodeClass) -> None:
        """Takes a streamer out of the indexes, and has every role that it holds looked at again."""
        state = self._state
        state.fleet.remove_from_pool(name, node_class)
        state.ranking.remove(name)
        state.room_before.pop(name, None)
        self._changed_classes.append(node_class)
        self.to_review.update(state.layout.counted_on[name])
        for stream in state.layout.derived_on(name):
            state.layout.touch(stream)

    def _set_running(self, streamer: StreamerState, running: Mapping[str, Role]) -> None:
        """Records what ran during the measurement, and corrects the projected load by the difference."""
        old = streamer.running
        if running == old:
            return
        new = {name: role for name, role in running.items() if role in COUNTED_ROLES}
        for sign, roles in ((1, old.items() - new.items()), (-1, new.items() - old.items())):
            for name, role in roles:
                if stream := self._state.streams.get(name):
                    kbps, cpu = stream.cost(role)
                    streamer.shift(sign * kbps, sign * cpu)
        self._state.fleet.running.remove(streamer.name, old.keys() - new.keys())
        self._state.fleet.running.add(streamer.name, new.keys() - old.keys())
        streamer.running = new

    def _set_archives(self, name: str, old: frozenset[str], new: frozenset[str]) -> None:
        self._state.fleet.archives.remove(name, old - new)
        self._state.fleet.archives.add(name, new - old)
        for stream in old ^ new:
            self._state.layout.touch(stream)

    def _affected_by_fleet(self, new_words: bool) -> dict[str, Stream]:
        """Returns the streams whose constraints or costs have changed. Touches those that may gain an edge."""
        state, fleet = self._state, self._state.fleet
        dvr_namespaces = fleet.namespaces_with(Kind.DVR)
        switched = dvr_namespaces ^ state.dvr_namespaces
        state.dvr_namespaces, state.edge_namespaces = dvr_namespaces, fleet.namespaces_with(Kind.EDGE)
        edged = {
            node_class.namespace
            for node_class in self._changed_classes
            if node_class.kind is Kind.EDGE and node_class.approved
        }
        affected = {}
        if switched or edged or new_words:
            for name, stream in state.streams.items():
                settings = stream.settings
                if settings.namespace in edged:
                    state.layout.touch(name)
                if (settings.dvr and settings.namespace in switched) or (
                    new_words
                    and not fleet.asked_words.intersection(settings.labels) <= stream.constraints[EDGE].labels.words
                ):
                    affected[name] = settings
        return affected

    def _set_stream(self, name: str, settings: Stream | None) -> None:
        state = self._state
        old, new = state.streams.pop(name, None), None
        holders = state.layout.counted_of.setdefault(name, {})
        if settings is not None:
            new = state.streams[name] = StreamState(settings, holders, state.dvr_namespaces, state.fleet.asked_words)
        if old is not None:
            for role in COUNTED_ROLES:
                state.waiting.forget(name, role)
        for holder, role in holders.items():
            if streamer := state.streamers.get(holder):
                self._replace_cost(streamer, role, old, new)
                if kbit := (new.fill(role) if new else 0) - (old.fill(role) if old else 0):
                    state.ranking.invalidate(streamer)
                    streamer.shift_fill(kbit)
                state.changed_streamers.add(holder)
        for runner in state.fleet.running.of(name):
            streamer = state.streamers[runner]
            self._replace_cost(streamer, streamer.running[name], new, old)

    def _replace_cost(
        self, streamer: StreamerState, role: Role, less: StreamState | None, more: StreamState | None
    ) -> None:
        """Replaces a role's cost under one version of a stream with its cost under another."""
        old_kbps, old_cpu = less.cost(role) if less else (0, 0)
        new_kbps, new_cpu = more.cost(role) if more else (0, 0)
        if old_kbps != new_kbps or old_cpu != new_cpu:
            self._state.will_change(streamer)
            streamer.shift(new_kbps - old_kbps, new_cpu - old_cpu)
