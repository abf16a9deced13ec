"""Tables that an earlier release wrote."""

import pytest

from headend.inventory.storage.store import SCHEMA
from headend.sql.database import Database


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
async def test_titles_that_version_1_stored_are_found_without_their_accents(request, tmp_path, kind):
    database = Database(tmp_path / "inventory.db" if kind == "sqlite" else request.getfixturevalue("postgres_url"))
    columns = "name, namespace, labels, search, settings, revision, create_time, update_time"
    row = "'gate', '', '', 'gate zürich', '', 1, 0, 0"
    try:
        await database.write(lambda sql: SCHEMA.run_migrations(sql, up_to=1))
        await database.write(
            lambda sql: sql.exec_driver_sql(f"INSERT INTO inventory_stream ({columns}) VALUES ({row})")
        )
        await database.write(SCHEMA.migrate)
        found = await database.read(lambda sql: sql.exec_driver_sql("SELECT search FROM inventory_stream").scalar())
    finally:
        database.close()
    assert found == "gate zurich"
