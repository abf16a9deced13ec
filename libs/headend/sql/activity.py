"""Sets the time limits of a PostgreSQL transaction, and asks the server what Headend's transactions are doing."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, text

MAX_LOCK_WAIT_SECONDS = 60
MAX_STATEMENT_SECONDS = 120
# A paused process may hold a lock that every writer needs. The server takes it back after this long.
_IDLE_TRANSACTION_SECONDS = 15

# Nothing is set for the session: behind PgBouncer it would be lost to us, and left to other clients.
_BEGIN = """
    SELECT pg_backend_pid(), now(),
        set_config('lock_timeout', %s, true), set_config('idle_in_transaction_session_timeout', %s, true)
"""
_OURS = """
    datname = current_database() AND usename = current_user AND application_name = current_setting('application_name')
"""
_COMMITTING = "state = 'active' AND query = 'COMMIT'"
# A commit may take as long again as its transaction did, since a standby may have to receive all of it first.
_LATE = "clock_timestamp() - query_start - (query_start - xact_start)"
_STUCK_COMMIT = text(f"""
    SELECT coalesce(wait_event, 'the server') FROM pg_stat_activity
    WHERE {_OURS} AND {_COMMITTING} AND {_LATE} > :seconds * interval '1 second'
""")
_WORKING = text(f"""
    SELECT pid, xact_start FROM pg_stat_activity
    WHERE state IS NULL OR state = 'disabled' OR xact_start IS NOT NULL AND CASE
        WHEN {_COMMITTING} THEN {_LATE} < interval '0'
        ELSE state_change > clock_timestamp() - :seconds * interval '1 second' OR query ~* '^\\s*(ALTER|CREATE)'
    END
""")
_END_STALLED = text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE {_OURS} AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
        AND state_change < clock_timestamp() - :seconds * interval '1 second'
""")


class Backend(NamedTuple):
    """A transaction as the server knows it. `began` is None if the server does not tell what the process does."""

    pid: int
    began: datetime | None


def begin(sql: Connection) -> Backend:
    """Set the transaction's time limits. This must be its first statement."""
    pid, began, *_ = sql.exec_driver_sql(_BEGIN, (f"{MAX_LOCK_WAIT_SECONDS}s", f"{_IDLE_TRANSACTION_SECONDS}s")).one()
    return Backend(pid, began)


def working_backends(sql: Connection) -> set[Backend]:
    """Return the open transactions, but for those in an overdue commit or statement. A migration's is never overdue."""
    return {Backend(pid, began) for pid, began in sql.execute(_WORKING, {"seconds": MAX_STATEMENT_SECONDS})}


def stuck_commit(sql: Connection, seconds: float) -> str | None:
    """If a commit is overdue by that long, as with a stalled disk or a lost synchronous standby, return its wait."""
    waits_for: str | None = sql.scalar(_STUCK_COMMIT, {"seconds": seconds})
    return "a synchronous standby" if waits_for == "SyncRep" else waits_for


def end_stalled_writers(sql: Connection) -> None:
    """Disconnect Headend's own clients that have stalled inside a write.

    PostgreSQL's time-out misses one that stalls within a batch of statements, or within a long answer.
    """
    sql.execute(_END_STALLED, {"seconds": _IDLE_TRANSACTION_SECONDS}).close()
