"""Carries clusters and plans between the planner's values and the plain data that the judge reads."""

from datetime import timedelta

from headend.model.cluster import Cluster
from headend.model.layout import Assignment, Role
from headend.model.stream import Device, Dvr, Preemption, Stream, Transcode
from headend.model.streamer import Connection, Kind, Limits, Status, Streamer
from headend.placement.planner import Plan, Planner, plan_cluster
from tests.support.rules import retention_days


def stream_of(row):
    fields = row | {key: tuple(row.get(key, ())) for key in ("labels", "sources")}
    if "transcode" in row:
        fields["transcode"] = Transcode(Device(row["transcode"].get("device", "cpu")))
    if "dvr" in row:
        fields["dvr"] = Dvr(timedelta(days=retention_days(row)), backups=row["dvr"].get("backups", 0))
    return Stream(**fields | {"preemption": Preemption(row.get("preemption", "none"))})


def streamer_of(row):
    fields = {key: value for key, value in row.items() if key != "status"}
    fields["kind"] = Kind(row.get("kind", "streamer"))
    fields["labels"] = tuple(row.get("labels", ()))
    fields["limits"] = Limits(**row.get("limits", {}))
    return Streamer(**fields)


def status_of(row):
    fields = dict(row.get("status", {}))
    fields["connection"] = Connection(fields.get("connection", "online"))
    fields["archives"] = frozenset(fields.get("archives", ()))
    if "running" in fields:
        fields["running"] = {name: Role(role) for name, role in fields["running"].items()}
    return Status(**fields)


def cluster_of(data):
    return Cluster(
        streamers=[streamer_of(row) for row in data["streamers"]],
        streams=[stream_of(row) for row in data["streams"]],
        statuses={row["name"]: status_of(row) for row in data["streamers"]},
        assignments=[Assignment(a["stream"], a["streamer"], Role(a["role"])) for a in data.get("assignments", ())],
    )


def answer_of(plan):
    fields = ("stream", "role", "missing", "reasons", "streamer")
    return {
        "assignments": [assignment._asdict() for assignment in plan.assignments],
        "changes": [change._asdict() for change in plan.changes],
        "unmet": [{field: getattr(demand, field) for field in fields} for demand in plan.unmet],
    }


def plan(data):
    return answer_of(plan_cluster(cluster_of(data)))


class Follower:
    """One long-lived planner that is told of each new version of a cluster."""

    def __init__(self):
        self.planner = Planner()
        self._streams, self._streamers = set(), set()

    def plan(self, data):
        planner = self.planner
        streams, streamers = ({row["name"] for row in data[key]} for key in ("streams", "streamers"))
        for name in self._streams - streams:
            planner.remove_stream(name)
        for name in self._streamers - streamers:
            planner.remove_streamer(name)
        self._streams, self._streamers = streams, streamers
        for row in data["streams"]:
            planner.put_stream(stream_of(row))
        for row in data["streamers"]:
            planner.put_streamer(streamer_of(row), status_of(row))
        changes = planner.plan()
        return answer_of(Plan(list(planner.assignments()), changes, list(planner.unmet())))
