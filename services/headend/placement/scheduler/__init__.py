"""The scheduler turns inventory's commits and the time into the records of the topic of assignments.

`scheduler.Scheduler.step` does the following, each with a part of its own:

1. It reads the commit (`inputs`, `stream_records`) and notes its revision (`cursor`).
2. It waits if the input is older than the stored layouts, or if more streamers are coming online (`startup_delay`).
3. It passes the edits to the planner (`planner_feed`), with the `measurements` and the holds of `flap_backoff`.
4. It plans, within the budget for drains and rebalances (`moves.tracker`).
5. It writes the changes into the layouts (`layout_store`, `layouts`, `first_layouts`), and advances the handovers
   (`moves.tracker`).
6. It returns the changed layouts, the changed measurements and a checkpoint as one `Outcome`.

Invariants:

- The package does no I/O and reads no clock, so the same commits and times give the same records.
- The layouts, handovers, pending moves, holds and measurements can all be read back from the topic after a restart.
- Memory is updated before the records are written. If the write fails, the scheduler must be discarded.
"""
