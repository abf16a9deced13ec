"""When a locator begins and ends. One that has neither plays until it is deleted, as before."""

from alembic import op
from sqlalchemy import Column, Double

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("operations_locator", Column("start_time", Double))
    op.add_column("operations_locator", Column("end_time", Double))
