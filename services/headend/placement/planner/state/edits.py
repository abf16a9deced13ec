"""Takes edits of streams and streamers into the state, and finds the streams that they put in question."""

from collections.abc import Mapping

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Stream
from headend.model.streamer import Kind, Status, Streamer
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import NodeClass
from headend.placement.planner.rules.load import NO_ROOM, StreamerState
from headend.placement.planner.state.planner_state import State


class Intake:
    """One run's edits. None stands for a removal."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.in_question: set[str] = set()  # streams whose counted roles have to be reviewed
        self._changed_traits: list[NodeClass] = []

    def take(
        self, streamers: Mapping[str, tuple[Streamer, Status] | None], streams: Mapping[str, Stream | None]
    ) -> None:
        # Streamers come first, because what a stream needs and costs depends on the fleet.
        known_words = len(self._state.fleet.asked_words)
        for name in sorted(streamers):
            if (edit := streamers[name]) is None:
                self._remove_streamer(name)
            else:
                self._put_streamer(*edit)
        if self._changed_traits:
            streams = {**self._affected_by_fleet(len(self._state.fleet.asked_words) > known_words), **streams}
        for name, settings in streams.items():
            self._set_stream(name, settings)
        self.in_question.update(streams)

    def _put_streamer(self, settings: Streamer, status: Status) -> None:
        state, name = self._state, settings.name
        streamer = state.streamers.get(name)
        if streamer is None:
            self._add_streamer(settings, status)
            return
        old_settings, old_status, old_traits = streamer.settings, streamer.status, streamer.traits
        state.will_change(streamer)
        streamer.update(settings, status)
        if status != old_status:
            self._set_running(streamer, streamer.held if status.running is None else status.running)
            self._set_archives(name, old_status.archives, status.archives)
        if streamer.traits != old_traits:
            self._delist(name, old_traits)
            self._enlist(streamer)
        elif status.connection is not old_status.connection:
            self.in_question.update(streamer.held)
        elif settings.private_url == old_settings.private_url:
            return
        for stream in status.archives:
            state.layout.touch(stream)

    def _add_streamer(self, settings: Streamer, status: Status) -> None:
        state, name = self._state, settings.name
        streamer = StreamerState(settings, status, state.layout.counted_on.setdefault(name, {}))
        state.streamers[name] = streamer
        streamer.distrusted = name in state.distrusted
        self._set_running(streamer, streamer.held if status.running is None else status.running)
        self._set_archives(name, frozenset(), status.archives)
        self._enlist(streamer)
        state.will_change(streamer)

    def _remove_streamer(self, name: str) -> None:
        if streamer := self._state.streamers.pop(name, None):
            self._set_running(streamer, {})
            self._set_archives(name, streamer.status.archives, frozenset())
            self._delist(name, streamer.traits)
            self._state.unsettled.add(name)

    def _enlist(self, streamer: StreamerState) -> None:
        self._state.fleet.enlist(streamer)
        self._state.ranking.admit(streamer)
        self._state.opened[streamer.name] = NO_ROOM
        self._changed_traits.append(streamer.traits)

    def _delist(self, name: str, traits: NodeClass) -> None:
        state = self._state
        state.fleet.delist(name, traits)
        state.ranking.expel(name)
        state.opened.pop(name, None)
        self._changed_traits.append(traits)
        self.in_question.update(state.layout.counted_on[name])
        for stream in state.layout.derived_on.get(name, ()):
            state.layout.touch(stream)

    def _set_running(self, streamer: StreamerState, running: Mapping[str, Role]) -> None:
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
        """The streams whose needs or costs the fleet has changed. Those that may gain an edge are touched."""
        state, fleet = self._state, self._state.fleet
        dvr_namespaces = fleet.namespaces_with(Kind.DVR)
        switched = dvr_namespaces ^ state.dvr_namespaces
        state.dvr_namespaces, state.edge_namespaces = dvr_namespaces, fleet.namespaces_with(Kind.EDGE)
        edged = {traits.namespace for traits in self._changed_traits if traits.kind is Kind.EDGE and traits.approved}
        affected = {}
        if switched or edged or new_words:
            for name, stream in state.streams.items():
                settings = stream.settings
                if settings.namespace in edged:
                    state.layout.touch(name)
                if (settings.dvr and settings.namespace in switched) or (
                    new_words and not fleet.asked_words.intersection(settings.labels) <= stream.needs.edge.labels.words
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
                self._reprice(streamer, role, old, new)
                state.unsettled.add(holder)
        for runner in state.fleet.running.of(name):
            streamer = state.streamers[runner]
            self._reprice(streamer, streamer.running[name], new, old)

    def _reprice(self, streamer: StreamerState, role: Role, less: StreamState | None, more: StreamState | None) -> None:
        old_kbps, old_cpu = less.cost(role) if less else (0, 0)
        new_kbps, new_cpu = more.cost(role) if more else (0, 0)
        if old_kbps != new_kbps or old_cpu != new_cpu:
            self._state.will_change(streamer)
            streamer.shift(new_kbps - old_kbps, new_cpu - old_cpu)
