"""Tells whether standbys are ready. One is ready only on the word of the online streamer that holds it. Pure."""

from collections.abc import Container, Iterable, Iterator, Sequence

from headend.model.layout import Role
from headend.placement.api.health import Assessor, Standby
from headend.placement.api.wording import rejection_summary
from headend.placement.planner import Planner
from headend.v1 import health_pb2 as pb
from headend.v1.placement_pb2 import SummarizeLayoutResponse

MAX_LISTED = 100


def standbys_of(planner: Planner, assessor: Assessor) -> Iterator[Standby]:
    """Yield the standby of each stream that calls for one."""
    streams = planner.state.streams
    return filter(None, (assessor.standby(name) for name, stream in streams.items() if stream.settings.standby))


def count_standbys(planner: Planner, assessor: Assessor, summary: SummarizeLayoutResponse) -> None:
    """Add the counts of standbys to a summary, and the first that are not ready."""
    standbys = list(standbys_of(planner, assessor))
    unready = sorted(each for each in standbys if not each.ready)
    summary.standbys, summary.standbys_not_ready = len(standbys), len(unready)
    summary.unready_standbys.extend(standbys_to_proto(planner, unready[:MAX_LISTED]))


def standing_in(standbys: Iterable[Standby], lost: Container[str]) -> list[Standby]:
    """Return the standbys of the ingests on lost streamers. One that is lost with its ingest is not ready."""
    return sorted(
        each._replace(state=pb.STANDBY_STATE_OFFLINE, detail=f"{each.streamer} would be lost too")
        if each.streamer in lost
        else each
        for each in standbys
        if each.ingest in lost
    )


def standbys_to_proto(planner: Planner, standbys: Sequence[Standby]) -> list[pb.StandbyHealth]:
    """Build the messages. Those without a place are given the reasons, which are slow to count one at a time."""
    unplaced = [each.stream for each in standbys if each.state == pb.STANDBY_STATE_UNPLACED]
    reasons = {
        each.stream: rejection_summary(each.reasons) for each in planner.unmet(unplaced) if each.role is Role.STANDBY
    }
    return [
        pb.StandbyHealth(stream=stream, state=state, streamer=streamer, detail=reasons.get(stream, detail))
        for stream, state, streamer, detail, _ in standbys
    ]
