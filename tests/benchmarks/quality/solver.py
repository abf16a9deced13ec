"""Places a cluster's ingests with HiGHS, as an integer program. It shares no code with the planner.

It is held to the rules of `preemption: move`: it stops nothing, and moves no stream for one of lower priority. So it
solves once for each priority, from the highest: the most streams of that priority on the air, then the fewest
moves, then the fewest moves of that priority; with as many streams and no more moves of each higher one than before.
Without the third aim it could move a stream of that priority where a lesser one would do, for a lesser one's sake.
"""

from collections import Counter
from typing import NamedTuple

import highspy

from tests.support import rules


class Solution(NamedTuple):
    on_air: Counter  # by priority
    moved: int  # streams that were running, and are on another streamer
    proven: bool


def solve(data, seconds, hint):
    """The best layout that is found within so many seconds for each priority.

    `hint` is a layout to start from wherever it is allowed, so that a solver short of time is still hard to beat.
    """
    cluster = rules.Cluster(data)
    online = {name: each for name, each in cluster.streamers.items() if each["connection"] == "online"}
    # Streams of one kind are interchangeable, so a variable counts those on one streamer.
    kinds, running, hinted = Counter(), Counter(), Counter()
    hint = {row["stream"]: row["streamer"] for row in hint}
    for stream in cluster.streams.values():
        fits = tuple(name for name, each in online.items() if not cluster.misfit(stream, each, "ingest"))
        kind = stream["priority"], stream["bitrate_kbps"], fits
        kinds[kind] += 1
        hinted[kind, hint.get(stream["name"])] += 1
        running.update((kind, name) for name in cluster.holders(stream, "ingest") if name in online)

    model = highspy.Highs()
    model.silent()
    for option, value in (("time_limit", float(seconds)), ("mip_rel_gap", 0.0), ("threads", 1)):
        model.setOptionValue(option, value)
    held = {(kind, name): model.addIntegral(ub=count) for kind, count in kinds.items() for name in kind[2]}
    left = {place: model.addIntegral(ub=count) for place, count in running.items()}
    for place, count in running.items():
        model.addConstr(held[place] + left[place] >= count)
    for kind, count in kinds.items():
        if kind[2]:
            on_air = model.qsum(held[kind, name] for name in kind[2])
            model.addConstr(sum(running[kind, name] for name in kind[2]) <= on_air <= count)
    for name, each in online.items():
        own = [(kind, variable) for (kind, where), variable in held.items() if where == name]
        if (most := each["limits"]["streams"]) is not None:
            model.addConstr(model.qsum(variable for _, variable in own) <= most)
        if (most := each["limits"]["network_kbps"]) is not None:
            model.addConstr(model.qsum(kind[1] / 1000 * variable for kind, variable in own) <= most / 1000)

    def of(variables, priority):
        return [variable for (kind, _), variable in variables.items() if kind[0] == priority]

    def total(variables, values):
        return sum(values[variable.index] for variable in variables)

    priorities, proven = sorted({kind[0] for kind in kinds}, reverse=True), True
    values = [running[place] for place in held] + [0] * len(left)
    starts = [[hinted[place] for place in held] + [max(count - hinted[place], 0) for place, count in running.items()]]
    lowest = priorities[-1]
    for priority in priorities:
        on_air, moves = of(held, priority), of(left, priority)
        # Each aim weighs more than all that the later ones can add up to.
        own = sum(count for (kind, _), count in running.items() if kind[0] == priority) if priority > lowest else 0
        cost = (own + 1) * model.qsum(left.values()) + model.qsum(moves if own else [])
        model.setObjective(cost - (own + 1) * (running.total() + 1) * model.qsum(on_air))
        start = highspy.HighsSolution()
        start.col_value = max([values, *starts], key=lambda each: (total(on_air, each), -total(left.values(), each)))
        model.setSolution(start)
        model.run()
        proven &= model.getModelStatus() == highspy.HighsModelStatus.kOptimal
        values = [round(value) for value in model.getSolution().col_value]
        least, most = total(on_air, values), total(moves, values)
        model.addConstr(model.qsum(on_air) >= least)
        if moves:
            model.addConstr(model.qsum(moves) <= most)
        starts = [each for each in starts if total(on_air, each) >= least and total(moves, each) <= most]
    on_air = Counter({priority: total(of(held, priority), values) for priority in priorities})
    moved = sum(max(count - values[held[place].index], 0) for place, count in running.items())
    return Solution(on_air, moved, proven)
