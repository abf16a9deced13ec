"""Tokens that expire, or have a role that the first release does not know."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("inventory_token", Column("limited", LargeBinary))
