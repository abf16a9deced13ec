"""Finds out how room can be made for an ingest that waits. `steps.preemption` acts on the answers.

An answer is one of the `chains`. `moves` searches for the shortest, and `stops` for the least loss where there is none.
`passes` says in which order the waiting ingests are tried, and `scope` holds what their searches share.
`shortage` picks the ingests to try last when the network cannot take all.
"""

from headend.placement.planner.queries.room.passes import moves_that_would_place

__all__ = ["moves_that_would_place"]
