"""Keep what paired races and briefs rest on: each trial's base and gain, and the training rows that it used."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    count = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    op.add_column("run", sa.Column("affordable_episodes", count, nullable=True))
    op.add_column("run", sa.Column("paired", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("trial", sa.Column("base", count, nullable=True))
    op.add_column("trial", sa.Column("expected_gain", sa.Float(), nullable=False, server_default="0"))
    op.add_column("trial", sa.Column("gain", sa.Float(), nullable=True))
    op.add_column("trial", sa.Column("gain_error", sa.Float(), nullable=True))
    op.add_column("trial", sa.Column("traced", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("trial", sa.Column("shown", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("trial", sa.Column("proposal_usage", sa.JSON(), nullable=False, server_default="{}"))
