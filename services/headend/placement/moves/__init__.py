"""Carries out planned moves so that they interrupt as little video as possible.

The planner changes a layout at once. For a planned move of a live role, a handover keeps the old streamer running until
the new one has taken over or a time-out passes (`handover_rules` for one stream, `handovers` for all). A role that a
drain or a rebalance moved is pending until it is live on its new streamer (`pending_moves`). A stream with a handover
or a pending move is in flight, and `budget` lets drains and rebalances begin moves only while few enough are.
`tracker` joins the three for the scheduler, and `stages` tells callers how far an assignment has come.

Invariants:

- Failover and relief never wait for the budget.
- A handover begins only for a role that is live, and ends as soon as it is of no use.
- Handovers and pending moves are stored in the layouts, so they survive a restart. A queued rebalance does not.
"""
