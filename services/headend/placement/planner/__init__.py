"""Decides which streamer holds which role of which stream. It is pure: no clock, no randomness and no I/O.

`Planner` keeps a layout up to date as streams and streamers are edited, and `plan_cluster` plans a whole cluster once.
`rules` says who may take a role and who wins it, `state` holds the layout and its indexes, `steps` changes the layout,
and `queries` answers questions about it. `capacity` plans variations of a cluster, and `trial` tries a few edits.
What each role means is in `headend.model.roles`.

One run of `Planner.plan` does this:

- `state.edits` applies the edits and finds the streams that they affect.
- `steps.review` ends the counted roles that are not called for or do not fit.
- `steps.order` enforces stream limits, fills demands role by role, makes room for ingests that ask for it, relieves
  overloads and drains streamers.
- `steps.changes` derives the edge and remnant roles, and lists each change with its cause in `plan_changes`.

These hold after every run:

- A streamer holds at most one role of a stream.
- Nothing has moved without a cause, so planning a plan changes nothing.
- No demand is unmet while some streamer could take it.
- The result does not depend on the order of the edits.
- The work done is in proportion to what the edits touch, and not to the size of the cluster. The exception is an
  ingest that waits and asks for pre-emption: each run that could help it looks at every streamer.
"""

from headend.placement.planner.planner import Plan, Planner, plan_cluster

__all__ = ["Plan", "Planner", "plan_cluster"]
