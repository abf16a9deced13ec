"""Keeps a standby's state in step with the layout that another planner decides.

Nothing is decided here. A first plan reviews every stream, and for most of them that does nothing. So a standby keeps
the names of the others, which are called unsettled, and its first plan reviews only those.
"""

from collections.abc import Mapping

from headend.model.layout import Role
from headend.model.stream import Stream
from headend.model.streamer import Status, Streamer
from headend.placement.planner.state.edits import EditBatch
from headend.placement.planner.state.layout import NO_ROLES
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.changes import derived_roles
from headend.placement.planner.steps.review import all_that_need_review, needs_review


def follow(
    state: State,
    streamers: Mapping[str, tuple[Streamer, Status] | None],
    streams: Mapping[str, Stream | None],
    roles: Mapping[str, Mapping[str, Role]],
    unsettled: set[str],
) -> None:
    """Applies the edits, gives each stream in `roles` those roles, and brings `unsettled` up to date."""
    layout, edits = state.layout, EditBatch(state)
    # A stream's costs are counted when it is put. So it is taken out while its holders change, or come to be known.
    arriving = (name for name in streamers if name not in state.streamers)
    names = {*roles, *(stream for name in arriving for stream in layout.counted_on.get(name, ()))}
    taken_out = {name: state.streams[name].settings for name in names if name in state.streams}
    edits.apply({}, dict.fromkeys(taken_out))
    for name, held in roles.items():
        layout.replace(name, held)
    edits.apply(streamers, {**taken_out, **streams})

    names = edits.to_review.union(roles, [stream.name for stream in edits.added])
    if edits.was_first:
        names |= unsettled
        unsettled |= all_unsettled(state)
    for name in names.union(layout.before):
        (unsettled.discard if _is_settled(state, name) else unsettled.add)(name)
        if name not in state.streams and not layout.counted_of.get(name):
            layout.counted_of.pop(name, None)
    for name in layout.counted_on.keys() - state.streamers.keys():
        if not layout.counted_on[name]:
            del layout.counted_on[name]
    layout.before = {}
    state.changed_streamers.clear()
    state.ranking.refresh()


def all_unsettled(state: State) -> set[str]:
    """Returns the streams in which a run may have something to do, whatever it does in the others."""
    layout = state.layout
    names = {*all_that_need_review(state), *layout.surplus}
    derived_of = layout.derived_of
    if state.edge_namespaces or derived_of or state.fleet.archives:
        names.update(name for name in state.streams if derived_roles(state, name) != derived_of.get(name, NO_ROLES))
    return names


def _is_settled(state: State, name: str) -> bool:
    if needs_review(state, name) or name in state.layout.surplus:
        return False
    return derived_roles(state, name) == state.layout.derived_of.get(name, NO_ROLES)
