"""Runs background tasks and retries, in the same way in every service.

| To | Use |
|---|---|
| try something until it succeeds, or until a deadline | `retries.retry` |
| run something again whenever it returns or raises an expected error | `retries.repeat` |
| log an error that comes again and again only once | `retries.ErrorLog`, as their `on_error` |
| keep a task alive whatever it raises | `supervision.supervise` |
| run a task beside a block, which fails if the task does | `supervision.background` |
| run tasks until one of them ends | `supervision.race` |
| start short work from a callback, and log its error | `supervision.detach` |
| run tasks until all have ended | `asyncio.TaskGroup` |
| be a topic's one writer whenever possible | `headend.events.leadership.lead_forever` |

Invariants:

- No task dies unseen. Its error is either logged, or raised in the task that started it.
  An error that leaves a service's `run` ends the process. So nothing else calls `asyncio.create_task`.
- Only a detached task outlives the block that started it, and cancellation is never retried.
- Time is the running loop's and nothing is random, so the simulation runs this code unchanged.
"""
