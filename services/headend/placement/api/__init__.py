"""Answers placement's gRPC calls.

`servicer` takes each call, waits until the `view` has reached the revision that the caller asks for, and passes it to
`listing`, `watching`, `summary`, `explain`, `preview`, `capacity` or `operator_moves`.

Invariants:

- An answer shows only what is in the log. The planner runs ahead of the log during a step, so it is read only under
  `View.read_lock`.
- A read whose work grows with the streams goes through `View.read`, and plans are made between its turns. So an answer
  is at least as new as its revision, and each stream in it is shown whole.
- Only `Rebalance` changes the layout, and it does so by giving the scheduler a job.
- A replica that does not lead answers UNAVAILABLE.
"""
