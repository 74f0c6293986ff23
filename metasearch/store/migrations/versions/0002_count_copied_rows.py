"""Count the training rows that a trial's code holds."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("trial", sa.Column("copied_rows", sa.Integer(), nullable=False, server_default="0"))
