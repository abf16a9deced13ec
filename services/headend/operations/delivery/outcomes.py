"""What a webhook's answer means for the push, and for the calls after it."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime

from sqlalchemy import Connection

from headend.operations.storage.records import Webhook
from headend.operations.storage.webhook_pace import hold_calls

MAX_RETRY_AFTER_SECONDS = 86_400
_PERMANENT_STATUSES = (400, 413)


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one call ended."""

    problem: str = ""
    permanent: bool = False  # this event will never be taken
    pause_seconds: float = 0  # for every call to the webhook
    gone: bool = False

    def hold(self, sql: Connection, webhook: Webhook) -> None:
        """Stores what the answer asks of later calls."""
        if self.pause_seconds or self.gone:
            hold_calls(sql, webhook, self.pause_seconds, gone=self.gone)


def outcome_of(status: int, retry_after: str) -> Outcome:
    if 200 <= status < 300:
        return Outcome()
    pause = min(_seconds_in(retry_after.strip()), MAX_RETRY_AFTER_SECONDS) if status in (429, 503) else 0
    least = 1 if status == 429 else 0
    return Outcome(f"status {status}", status in _PERMANENT_STATUSES, max(pause, least), status == 410)


def _seconds_in(retry_after: str) -> float:
    """Reads `Retry-After`, which is seconds or a date. Anything else is 0."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(retry_after)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return 0
