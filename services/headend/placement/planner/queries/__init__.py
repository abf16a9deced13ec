"""Answers questions about a planned layout, by the rules that decided it.

`unmet` counts the reasons for unmet demands, `verdicts` judges every streamer for one role, `balance` proposes moves,
and `losses` tries the failure of a streamer. `shared_zones` finds copies that would fail together, and `fill` the
streamers that cannot keep their retentions. Answers are worked out on request and never kept.

Ask only between runs. No query changes the layout, except `losses`, which must be given a planner of its own.
"""
