"""Counts how many more streams like a given one fit, by planning the cluster with copies of it."""

from dataclasses import dataclass, replace
from functools import cache
from math import inf
from typing import Final

from headend.model.layout import Action, UnmetDemand
from headend.model.roles import COUNTED_ROLES
from headend.model.stream import Stream
from headend.placement.planner.capacity.baseline import Baseline, missing_roles
from headend.placement.planner.capacity.search import last_true
from headend.placement.planner.rules.demands import INGEST

MAX_COPIES: Final = 10_000
_GROWTH: Final = 8


@dataclass(frozen=True, slots=True)
class Room:
    """Says how many copies of a stream fit. `StreamRoom` in the API describes each field."""

    stream: str
    fit: int
    unlimited: bool
    within_cpu: int
    within_disks: int
    moves: int
    obstacle: UnmetDemand | None  # None if `MAX_COPIES` fit
    displaces: bool


@dataclass(frozen=True, slots=True)
class _Trial:
    """Holds what planning a number of copies led to."""

    obstacle: UnmetDemand | None  # a demand that is unmet because of them
    displaces: bool  # that demand is of another stream
    complete: int  # the copies that have every role
    moves: int
    over_cpu: bool
    over_disks: bool
    unlimited: bool


def room_for(baseline: Baseline, name: str) -> Room:
    """Returns how many copies of the stream get every role when added together, while no other stream loses one."""
    original = baseline.state.streams[name].settings
    pattern = replace(original, disabled=False, sources=original.sources or ("publish://",))
    copies: list[Stream] = []  # no valid name has a plus sign, so none of these adopts an archive

    @cache
    def trial(count: int) -> _Trial:
        copies.extend(replace(pattern, name=f"{name}+{index:05}") for index in range(len(copies), count))
        return _try(baseline, name, copies[:count])

    fit, count = 0, _GROWTH
    while fit < MAX_COPIES and trial(count).obstacle is None:
        fit, count = count, MAX_COPIES if trial(count).unlimited else min(count * _GROWTH, MAX_COPIES)
    if fit < MAX_COPIES:
        likely = trial(count).complete
        fit = last_true(lambda each: trial(each).obstacle is None, fit, count, (likely, likely + 1))
    last, beyond = trial(fit), trial(min(fit + 1, MAX_COPIES))
    within_cpu = last_true(lambda each: not trial(each).over_cpu, 0, fit) if last.over_cpu else fit
    within_disks = last_true(lambda each: not trial(each).over_disks, 0, fit) if last.over_disks else fit
    unlimited = fit == MAX_COPIES and last.unlimited
    return Room(name, fit, unlimited, within_cpu, within_disks, last.moves, beyond.obstacle, beyond.displaces)


def _try(baseline: Baseline, original: str, copies: list[Stream]) -> _Trial:
    planner, changes = baseline.planned(streams=copies)
    state, before, known = planner.state, missing_roles(baseline.state), baseline.state.streams
    # A stream that had no ingest called for nothing else, so whatever it lacks is no loss.
    worse = [
        (name in known, COUNTED_ROLES.index(role), name, role)
        for (name, role), missing in missing_roles(state).items()
        if missing > before.get((name, role), 0) and (name, INGEST) not in before
    ]
    obstacle, displaces = None, False
    if worse:
        displaces, _, name, role = min(worse)
        obstacle = next(demand for demand in planner.unmet([name]) if demand.role is role)
        obstacle = obstacle if displaces else replace(obstacle, stream=original)
    streamers = [(baseline.state.streamers[name], each) for name, each in state.streamers.items()]
    limitless = {name for name, each in state.streamers.items() if each.slots == each.kbps_room == inf}
    return _Trial(
        obstacle,
        displaces,
        complete=len(copies) - len({name for *_, name, _ in worse}),
        moves=sum(change.action is Action.REMOVE and change.role in COUNTED_ROLES for change in changes),
        over_cpu=any(now.cpu_room < min(0, was.cpu_room) for was, now in streamers),
        over_disks=any(now.fill_room < min(0, was.fill_room) for was, now in streamers),
        unlimited=not worse and any(limitless.issuperset(state.streams[each.name].holders) for each in copies),
    )
