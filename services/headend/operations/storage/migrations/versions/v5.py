"""What a webhook's receiver has asked of us. With the defaults it has asked nothing."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, false

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.add_column("operations_webhook", Column("allowed_rate", Integer, nullable=False, server_default="0"))
    op.add_column("operations_webhook", Column("not_before", Double, nullable=False, server_default="0"))
    op.add_column("operations_webhook", Column("gone", Boolean, nullable=False, server_default=false()))
