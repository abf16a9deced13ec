"""Brings one service's tables up to date. Each service has its own version table, so they can share a database."""

import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, func, inspect, select

from headend.sql.errors import UnusableDatabaseError

_ALEMBIC = threading.Lock()  # it keeps the running migration in globals


@dataclass(frozen=True, slots=True)
class Schema:
    """Describes one service's tables. `migrations` is an Alembic folder whose revisions are 1 up to `version`.

    A new database is made from `tables` and `seed`, since Alembic would take a tenth of the process's memory for good.
    tests/sql/test_schema.py checks that they give what the migrations give.
    """

    service: str
    migrations: Path
    version: int
    tables: MetaData
    seed: Callable[[Connection], None] | None = None

    def migrate(self, connection: Connection) -> None:
        """Bring the tables up to date. It is safe to repeat, and to run from several processes at once."""
        versions = self._version_table()
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(versions.name.encode()))))
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        if not inspect(connection).has_table(versions.name):
            self._create(connection, versions)
            return
        found = int(connection.scalar(select(versions)) or 0)
        if found > self.version:
            raise UnusableDatabaseError(
                f"the {self.service} tables have format {found}, and this release reads up to {self.version}"
            )
        if found < self.version:
            self.run_migrations(connection, self.version)

    def run_migrations(self, connection: Connection, up_to: int) -> None:
        """Run the migrations that the database lacks, up to and including that one."""
        with _ALEMBIC:
            from alembic import command, config

            attributes = {"connection": connection, "version_table": self._version_table().name}
            settings = config.Config(attributes=attributes)
            settings.set_main_option("script_location", str(self.migrations).replace("%", "%%"))
            command.upgrade(settings, str(up_to))

    def _create(self, connection: Connection, versions: Table) -> None:
        self.tables.create_all(connection, checkfirst=False)
        if self.seed:
            self.seed(connection)
        versions.create(connection)
        connection.execute(versions.insert().values(version_num=str(self.version)))

    def _version_table(self) -> Table:
        """Return the table in which Alembic keeps the version, as Alembic makes it."""
        name = f"{self.service}_schema"
        key = PrimaryKeyConstraint("version_num", name=f"{name}_pkc")
        return Table(name, MetaData(), Column("version_num", String(32), nullable=False), key)
