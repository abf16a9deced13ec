"""Opens a database URL with the settings that Headend relies on: durable commits, and no wait without an end."""

from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Engine, event
from sqlalchemy.exc import ArgumentError

from headend.sql.errors import UnusableDatabaseError
from headend.sql.hosts import follow_primary, with_hosts_in_query

_WAIT_SECONDS = 60
_CACHE_KIB = 512  # for each connection. The system caches the file too, and a large write asks for more
_KEPT_WAL_BYTES = 64 * 2**20  # otherwise the file stays as large as the largest write


def create_engine(url: str | Path) -> Engine:
    if isinstance(url, Path):
        return _sqlite(sqlalchemy.URL.create("sqlite", database=str(url)))
    try:
        parsed = sqlalchemy.make_url(with_hosts_in_query(url.strip()))
    except (ArgumentError, ValueError):
        parsed = sqlalchemy.URL.create("unreadable")
    if parsed.host and "@" in f"{parsed.host}{parsed.database}":
        # Otherwise the rest of the password would be taken for the host, and show in every error.
        raise UnusableDatabaseError("the database URL has more than one @: write an @ in the password as %40")
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return _postgresql(parsed.set(drivername="postgresql+psycopg"))
    if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return _sqlite(parsed.set(drivername="sqlite"))
    raise UnusableDatabaseError("the database must be postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:///FILE")


def _postgresql(url: sqlalchemy.URL) -> Engine:
    timeouts = {"connect_timeout": "5", "keepalives_idle": "5", "keepalives_interval": "2", "tcp_user_timeout": "15000"}
    query = {"application_name": "headend", **timeouts, **url.query}
    try:
        engine = sqlalchemy.create_engine(url.set(query=query), hide_parameters=True)
    except ImportError:
        raise UnusableDatabaseError("PostgreSQL needs its driver: install Headend with the extra `postgres`") from None
    except ArgumentError:
        raise UnusableDatabaseError("the database URL must give one port, a number, for each host") from None
    follow_primary(engine)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # A pooler makes up the process id that it tells its clients. It may run each transaction on another of its
        # connections, where a prepared statement would be missing.
        if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
            connection.prepare_threshold = None
        connection.commit()

    return engine


def _sqlite(url: sqlalchemy.URL) -> Engine:
    # The driver would begin no transaction before a SELECT or a CREATE, so `Database` begins them itself.
    arguments = {"timeout": _WAIT_SECONDS, "isolation_level": None, "cached_statements": 48}
    # The connection that was used last has the pages and statements. Another drops its pages after each foreign write.
    engine = sqlalchemy.create_engine(url, connect_args=arguments, hide_parameters=True, pool_use_lifo=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        connection.execute(f"PRAGMA journal_size_limit = {_KEPT_WAL_BYTES}")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "case_sensitive_like = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine
