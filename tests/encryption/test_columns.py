"""Encrypted columns on both databases, through every change of key."""

import pytest
from sqlalchemy import Column, Integer, MetaData, Table, Text, select

from headend.encryption.key_file import KeyFile, new_key, write_keys
from headend.sql import reencryption
from headend.sql.bulk import insert_rows
from headend.sql.database import Database
from headend.sql.encrypted import EncryptedBytes, EncryptedText, matching
from headend.sql.errors import DatabaseDownError, UnusableDatabaseError
from headend.sql.reencryption import Reencryption, require_keys

METADATA = MetaData()
TABLE = Table(
    "things",
    METADATA,
    Column("kind", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("text", EncryptedText("test")),
    Column("data", EncryptedBytes("test")),
)
VALUES = [("hunter2 é", b"\0hunter2"), ("", b""), (None, None), (EncryptedText.mark + "!", EncryptedBytes.mark + b"!")]
ROWS = [(kind, number, *values) for kind in "ab" for number, values in enumerate(VALUES)]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
async def test_values_outlast_encrypting_rotating_and_decrypting(request, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(reencryption, "_ROWS_AT_ONCE", 3)
    url = tmp_path / "things.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    first, second, path = new_key(), new_key(), tmp_path / "keys"
    write_keys(path, [None], replace=False)
    key_file = KeyFile(path)
    database, keyless = Database(url, key_file), Database(url)
    for each in (database, keyless):
        request.addfinalizer(each.close)
    passes = Reencryption(database, METADATA, "test")

    def everything(sql):
        return list(map(tuple, sql.execute(select(TABLE).order_by(TABLE.c.kind, TABLE.c.number))))

    def found(sql):
        return sql.scalars(select(TABLE.c.number).where(matching(sql, TABLE.c.text, "hunter2 é"))).all()

    async def stored_under(*keys):
        write_keys(path, keys, replace=True)
        key_file.read_again()
        assert "keep the other keys" in passes.problems()[0]
        assert await database.read(found) == [0, 0]
        await passes.catch_up()
        assert (await database.read(everything), await database.read(found), passes.problems()) == (ROWS, [0, 0], [])
        return repr(await keyless.read(lambda sql: sql.exec_driver_sql("SELECT * FROM things").all()))

    await keyless.write(METADATA.create_all)
    await keyless.write(lambda sql: insert_rows(sql, TABLE, [dict(zip(TABLE.c.keys(), r, strict=True)) for r in ROWS]))
    await keyless.read(lambda sql: require_keys(sql, [TABLE]))
    assert "hunter2" not in await stored_under(first)
    with pytest.raises(UnusableDatabaseError, match="start it with --key-file"):
        await keyless.read(lambda sql: require_keys(sql, [TABLE]))
    with pytest.raises(DatabaseDownError, match="start it with --key-file"):
        await keyless.read(everything)

    assert "hunter2" not in await stored_under(second, first)
    write_keys(path, [second], replace=True)
    request.addfinalizer((restarted := Database(url, KeyFile(path))).close)
    assert await restarted.read(everything) == ROWS

    assert "hunter2" in await stored_under(None, second)
    assert await keyless.read(everything) == ROWS
