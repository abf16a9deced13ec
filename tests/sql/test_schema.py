"""A new database is made from the declared tables, and must be what the migrations would have made."""

from contextlib import closing

import pytest
from sqlalchemy import MetaData, inspect, select

from headend.inventory.storage.store import SCHEMA as INVENTORY
from headend.operations.storage.tables import SCHEMA as OPERATIONS
from headend.sql.database import Database

RANDOM = {"cluster_id", "secret"}
TRIGGERS_AND_COUNTERS = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'trigger' OR sql LIKE '%AUTOINCREMENT%'",
    "postgresql": "SELECT trigger_name FROM information_schema.triggers",
}


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    return tmp_path / "new.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


def described(sql):
    """Everything but the order of columns, on which no statement depends."""
    found, inspector = MetaData(), inspect(sql)
    found.reflect(sql)
    tables = {
        name: {
            "columns": {each["name"]: each | {"type": repr(each["type"])} for each in inspector.get_columns(name)},
            "key": inspector.get_pk_constraint(name),
            "unique": inspector.get_unique_constraints(name),
            "indexes": sorted(
                (index.name, index.unique, index.columns.keys(), {k: str(v) for k, v in index.dialect_kwargs.items()})
                for index in table.indexes
            ),
            "options": inspector.get_table_options(name),
            "rows": [
                {column: len(value) if column in RANDOM else value for column, value in row.items()}
                for row in sql.execute(select(table)).mappings()
            ],
        }
        for name, table in found.tables.items()
    }
    others = sorted(sql.exec_driver_sql(TRIGGERS_AND_COUNTERS[sql.dialect.name]).scalars())
    found.drop_all(sql)
    return tables, others


@pytest.mark.parametrize("schema", [INVENTORY, OPERATIONS], ids=lambda schema: schema.service)
async def test_a_new_database_equals_a_migrated_one(database_url, schema):
    with closing(Database(database_url)) as database:
        await database.write(schema.migrate)
        new = await database.write(described)
        await database.write(lambda sql: schema.run_migrations(sql, up_to=schema.version))
        assert new == await database.write(described)
    assert set(new[0]) == {*schema.tables.tables, f"{schema.service}_schema"}
