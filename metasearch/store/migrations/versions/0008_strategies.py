"""Keep a strategy's notes, a run's further models, and the cached calls that a comparison charges."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("trial", sa.Column("notes", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("run", sa.Column("roles", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("charge", sa.Column("key", sa.String(), nullable=True))
    op.add_column("charge", sa.Column("cached", sa.Boolean(), nullable=False, server_default=sa.false()))
