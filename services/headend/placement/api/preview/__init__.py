"""Shows what a change of settings or the loss of streamers would do, without doing it.

`request` validates the proposed change and merges it into the present settings. `sandbox` copies the planner's state
and plans the change on the copy. `forecast` tells the change's own moves from those that would come anyway.
`impact` compares the states before and after, and warns of streams that would stop
and recordings that would be lost. `previews` runs these on a thread and limits their number and size.

A preview never changes the real planner, and holds up planning only while its state is copied.
"""
