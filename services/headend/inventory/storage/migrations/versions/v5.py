"""Searches ignore accents, so the text that they look at loses them."""

from alembic import op
from sqlalchemy import bindparam, column, select, table

from headend.model.search_text import folded

revision = "5"
down_revision = "4"

_STREAM = table("inventory_stream", column("name"), column("search"))


def upgrade() -> None:
    sql = op.get_bind()
    rows = sql.execute(select(_STREAM.c.name, _STREAM.c.search)).all()
    if changed := [{"key": name, "search": folded(text)} for name, text in rows if not text.isascii()]:
        sql.execute(_STREAM.update().where(_STREAM.c.name == bindparam("key")), changed)
