"""Tells whether standbys are ready. One is ready only on the word of the online streamer that holds it. Pure."""

from collections.abc import Container, Iterable, Sequence
from heapq import nsmallest

from headend.model.layout import Role
from headend.placement.api.health import Assessor, Standby
from headend.placement.api.totals import HealthTotals
from headend.placement.api.view import Read
from headend.placement.api.wording import rejection_summary
from headend.placement.planner import Planner
from headend.v1 import health_pb2 as pb
from headend.v1.placement_pb2 import SummarizeLayoutResponse

MAX_LISTED = 100

_PER_BATCH = 100


def standbys_of(planner: Planner, assessor: Assessor) -> Read[list[Standby]]:
    """Return the standby of each stream that calls for one."""
    standbys = []
    for name in list(planner.state.streams):
        if standby := assessor.standby(name):
            standbys.append(standby)
        yield
    return standbys


def count_standbys(
    planner: Planner, assessor: Assessor, totals: HealthTotals, summary: SummarizeLayoutResponse
) -> Read[None]:
    """Add the counts of standbys to a summary, and the first that are not ready."""
    summary.standbys = sum(count for tally, count in totals.counts() if tally.standby is not None)
    summary.standbys_not_ready = len(totals.unready)
    first = list(filter(None, map(assessor.standby, nsmallest(MAX_LISTED, totals.unready))))
    summary.unready_standbys.extend((yield from standbys_to_proto(planner, first)))


def standing_in(standbys: Iterable[Standby], lost: Container[str]) -> list[Standby]:
    """Return the standbys of the ingests on lost streamers. One that is lost with its ingest is not ready."""
    return sorted(
        each._replace(state=pb.STANDBY_STATE_OFFLINE, detail=f"{each.streamer} would be lost too")
        if each.streamer in lost
        else each
        for each in standbys
        if each.ingest in lost
    )


def standbys_to_proto(planner: Planner, standbys: Sequence[Standby]) -> Read[list[pb.StandbyHealth]]:
    """Build the messages. Those without a place are given the reasons, which are slow to count one at a time."""
    messages: list[pb.StandbyHealth] = []
    for start in range(0, len(standbys), _PER_BATCH):
        batch = standbys[start : start + _PER_BATCH]
        unmet = planner.unmet([each.stream for each in batch if each.state == pb.STANDBY_STATE_UNPLACED])
        reasons = {each.stream: rejection_summary(each.reasons) for each in unmet if each.role is Role.STANDBY}
        messages += (
            pb.StandbyHealth(stream=stream, state=state, streamer=streamer, detail=reasons.get(stream, detail))
            for stream, state, streamer, detail, _ in batch
        )
        yield
    return messages
