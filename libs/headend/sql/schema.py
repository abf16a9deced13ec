"""Brings one service's tables up to date. Each service has its own version table, so they can share a database."""

import threading
import zlib
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, column, func, inspect, select, table

from headend.sql.errors import UnusableDatabaseError

_ALEMBIC = threading.Lock()  # it keeps the running migration in globals


@dataclass(frozen=True, slots=True)
class Schema:
    """Describes one service's tables. `migrations` is an Alembic folder whose revisions are 1 up to `version`."""

    service: str
    migrations: Path
    version: int

    def migrate(self, connection: Connection) -> None:
        """Bring the tables up to date. It is safe to repeat, and to run from several processes at once."""
        version_table = f"{self.service}_schema"
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(version_table.encode()))))
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        found = 0
        if inspect(connection).has_table(version_table):
            found = int(connection.scalar(select(column("version_num")).select_from(table(version_table))) or 0)
        if found > self.version:
            raise UnusableDatabaseError(
                f"the {self.service} tables have format {found}, and this release reads up to {self.version}"
            )
        if found < self.version:
            with _ALEMBIC:
                # Alembic is slow to load, and most starts do not need it.
                from alembic import command, config

                settings = config.Config(attributes={"connection": connection, "version_table": version_table})
                settings.set_main_option("script_location", str(self.migrations).replace("%", "%%"))
                command.upgrade(settings, str(self.version))
