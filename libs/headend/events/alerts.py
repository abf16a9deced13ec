"""The types of alerts, and the CloudEvent that carries one group of them."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from headend.model.wording import counted, first_few

SOURCE = "/headend/alerts"
TYPE_PREFIX = "alert."
KEEP_SECONDS = 7 * 86_400

# The keys of the topic `ALERT_STATE`.
ALERT_PREFIX = "alert/"  # and the id. The value is the CloudEvent
PROBLEM_PREFIX = "problem/"  # which only placement reads

Item = Mapping[str, Any]


class Kind(StrEnum):
    """A kind of problem. Alerts that are due together are sent in this order, so a cause comes before its effects."""

    STREAMER = "streamer"
    DISK = "disk"
    DEMAND = "demand"
    STREAM = "stream"
    RECORDING = "recording"
    COPIES = "copies"


class Resolution(StrEnum):
    """Says how a problem ended."""

    RECOVERED = "recovered"
    NOT_WANTED = "not_wanted"  # the settings no longer call for what was missing
    DELETED = "deleted"


class AlertType(NamedTuple):
    """The beginning or the end of one kind of problem."""

    name: str
    noun: str
    words: str


BEGINS = {
    Kind.STREAMER: AlertType("alert.streamer.offline", "streamer", "offline"),
    Kind.DISK: AlertType("alert.disk.nearly-full", "streamer", "nearly out of disk space"),
    Kind.DEMAND: AlertType("alert.demand.unmet", "demand", "unmet"),
    Kind.STREAM: AlertType("alert.stream.down", "stream", "down"),
    Kind.RECORDING: AlertType("alert.recording.stopped", "stream", "not being recorded"),
    Kind.COPIES: AlertType("alert.copies.short", "stream", "short of copies"),
}
ENDS = {
    Kind.STREAMER: AlertType("alert.streamer.online", "streamer", "back online"),
    Kind.DISK: AlertType("alert.disk.cleared", "streamer", "with disk space again"),
    Kind.DEMAND: AlertType("alert.demand.met", "demand", "met"),
    Kind.STREAM: AlertType("alert.stream.up", "stream", "back up"),
    Kind.RECORDING: AlertType("alert.recording.resumed", "stream", "being recorded again"),
    Kind.COPIES: AlertType("alert.copies.restored", "stream", "with all copies again"),
}
TYPES = {each.name: each for kind in Kind for each in (BEGINS[kind], ENDS[kind])}


class Alert(NamedTuple):
    """One message: the problems of one kind that began, or ended, at about the same time."""

    id: str
    type: str
    time: float
    items: Sequence[Item]

    @property
    def subject(self) -> str:
        """The name that all the items share, if they do."""
        names = {item["name"] for item in self.items}
        return names.pop() if len(names) == 1 else ""

    def summary(self) -> str:
        """Say it in one line, for a person."""
        _, noun, words = TYPES.get(self.type) or (self.type, "item", self.type)  # a newer placement may add types
        first = self.items[0]
        if all(item.get("resolution", Resolution.RECOVERED) != Resolution.RECOVERED for item in self.items):
            words = "deleted or no longer called for"
        names = [f"{item['name']} ({item['role']})" if "role" in item else item["name"] for item in self.items[:5]]
        line = f"{counted(len(self.items), noun)} {words}: {first_few(names, len(self.items))}"
        if "resolution" not in first and all(item["detail"] == first["detail"] for item in self.items):
            return f"{line}: {first['detail']}"
        return line

    def data(self) -> dict[str, Any]:
        return {"summary": self.summary(), "count": len(self.items), "items": self.items}

    def cloud_event(self) -> dict[str, Any]:
        return {
            "specversion": "1.0",
            "id": self.id,
            "source": SOURCE,
            "type": self.type,
            **({"subject": subject} if (subject := self.subject) else {}),
            "time": time_text(self.time),
            "datacontenttype": "application/json",
            "data": self.data(),
        }

    def event_grid(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "eventType": self.type,
            "dataVersion": "1.0",
            "subject": self.subject,
            "eventTime": time_text(self.time),
            "topic": SOURCE,
            "data": self.data(),
        }


def encoded(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def alert_in(value: bytes) -> Alert:
    """Read an alert's CloudEvent. Raises ValueError unless it has all that filters and summaries need."""
    try:
        event = json.loads(value)
        items = event["data"]["items"]
        alert = Alert(event["id"], event["type"], datetime.fromisoformat(event["time"]).timestamp(), items)
        texts = [alert.id, alert.type, items[0]["name"]]
        for item in items:
            texts += (item["name"], item["namespace"], item["detail"], *item["labels"])
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("not an alert") from error
    if not all(isinstance(text, str) for text in texts) or not (alert.id + alert.type).isprintable():
        raise ValueError("not an alert")
    return alert


def time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
