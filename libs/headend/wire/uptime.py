"""Gives streams' uptime as the command and the console show it: as plain values, in words, and as CSV."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from headend.v1.uptime_pb2 import Interruption, InterruptionKind, StreamUptime, UptimeTotals

Row = dict[str, Any]

SHARE_COLUMNS = (
    *("stream", "title", "from", "to", "live_percent", "recorded_percent", "unknown_percent", "outages"),
    *("live_seconds", "down_seconds", "unknown_seconds"),
    *("recorded_seconds", "not_recorded_seconds", "recording_unknown_seconds"),
)
INTERRUPTION_COLUMNS = ("stream", "title", "kind", "from", "to", "seconds", "ongoing", "cause")

# Where a spreadsheet may begin a cell, whichever separator it assumes, and would take what follows for a formula.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@＝＋－＠])""")


def uptime_to_json(uptime: StreamUptime) -> Row:
    """Returns a stream's uptime as plain values. A share is None if there was no time to which it applies."""
    live, down, unknown = _milliseconds(uptime.video)
    recorded, not_recorded, recording_unknown = _milliseconds(uptime.recording)
    return {
        "stream": uptime.stream,
        "title": uptime.title,
        "deleted": uptime.deleted,
        "live_percent": _percent(live, live + down + unknown),
        "recorded_percent": _percent(recorded, recorded + not_recorded + recording_unknown),
        "unknown_percent": _percent(unknown, live + down + unknown, up=True),
        "outages": uptime.outage_count,
        "live_seconds": live / 1000,
        "down_seconds": down / 1000,
        "unknown_seconds": unknown / 1000,
        "recorded_seconds": recorded / 1000,
        "not_recorded_seconds": not_recorded / 1000,
        "recording_unknown_seconds": recording_unknown / 1000,
        "interruptions": list(map(_interruption_to_json, uptime.interruptions)),
    }


def time_to_json(time: Timestamp) -> str:
    return time.ToDatetime(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_csv(streams: Iterable[Row], start: str, end: str, *, interruptions: bool, heading: bool = True) -> str:
    """Returns rows of `uptime_to_json` as CSV: a line for each stream, or one for each interruption.

    Text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    columns: Sequence[str] = INTERRUPTION_COLUMNS if interruptions else SHARE_COLUMNS
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    if heading:
        writer.writerow(columns)
    for stream in streams:
        for part in stream["interruptions"] if interruptions else [{"from": start, "to": end}]:
            row = stream | part
            writer.writerow(_cell(row[column]) for column in columns)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA_START.sub("'", value) if isinstance(value, str) else value


def _interruption_to_json(interruption: Interruption) -> Row:
    known = InterruptionKind.DESCRIPTOR.values_by_number.get(interruption.kind)
    return {
        "kind": known.name.removeprefix("INTERRUPTION_KIND_").lower() if known else "unknown",
        "from": time_to_json(interruption.start_time),
        "to": time_to_json(interruption.end_time),
        "seconds": (interruption.end_time.ToMilliseconds() - interruption.start_time.ToMilliseconds()) / 1000,
        "ongoing": interruption.ongoing,
        "cause": interruption.cause,
    }


def _milliseconds(totals: UptimeTotals) -> list[int]:
    return [each.seconds * 1000 + each.nanos // 1_000_000 for each in (totals.up, totals.down, totals.unknown)]


def _percent(part: int, whole: int, *, up: bool = False) -> float | None:
    """Rounds to three places, and against the stream, so that 100 means that nothing was missed."""
    return (math.ceil if up else math.floor)(part * 100_000 / whole) / 1000 if whole else None
