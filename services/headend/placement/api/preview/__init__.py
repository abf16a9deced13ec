"""Shows what a change of settings or the loss of streamers would do, without doing it.

`request` validates the proposed change and merges it into the present settings. `sandbox` plans the change on a
second planner. `forecast` tells the change's own moves from those that would come anyway. `impact` compares the states
before and after, and warns of streams that would stop and recordings that would be lost. `previews` limits their number
and size, and chooses the sandbox:

- Edits of a few streams are planned by a `planner.trial`, which copies only what it looks at, in one turn of a read.
  So is a whole file in which `proposal` finds no more than that to bear on the layout.
- Anything else, and a trial that grows too large, is planned on a thread, on a copy of the whole planner.

Both give the same answer. A preview never changes the real planner, and holds up planning only for a trial or a copy.
"""
