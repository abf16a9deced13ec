"""Holds what the planner knows, indexed so that an edit visits only what it affects.

`planner_state.State` ties the parts together: `layout` (who holds what), `fleet` (streamers by node class),
`ranking_index` (a `candidate_heap` for each set of constraints, and a `candidate_tree` where zones or fill decide) and
`waiting` (unfilled demands). `edits` applies changes of the input, and `claims` lists the work that would take any room
that comes free. `role_index` groups the roles that pre-emption could move or stop.

Counted roles change only through `State.hold` and `State.release`, which keep the layout, the projected loads and the
ranking in agreement. Before any other change to a streamer, call `State.will_change`.
"""
