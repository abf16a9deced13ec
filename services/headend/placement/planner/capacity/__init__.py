"""Answers questions about capacity by running the planner on clusters that differ from the given one.

`baseline` plans the cluster as it is, and every answer is relative to that plan. `room` adds copies of a stream,
`losses` takes machines and zones offline, and `additions` adds copies of a machine until those losses do no harm.
`search` finds the count at which an answer turns.

No answer is an estimate. Each count was planned, and so was the count beside it, which failed.
"""
