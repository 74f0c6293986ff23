"""Let a design meet any rows and lead more than once, and keep latencies and the value model's lessons."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("run", sa.Column("lessons_id", sa.String(), nullable=True))
    op.add_column("run", sa.Column("priced", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("UPDATE run SET priced = TRUE WHERE id IN (SELECT run_id FROM episode WHERE usd > 0)")
    op.add_column("trial", sa.Column("doubt", sa.Float(), nullable=True))
    op.add_column("trial", sa.Column("lead", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("trial", sa.Column("positions", sa.JSON(), nullable=False, server_default="[]"))
    for table in ("trial", "episode", "call"):
        op.add_column(table, sa.Column("latency", sa.Float(), nullable=False, server_default="0"))
    trial = sa.table("trial", sa.column("rows", sa.Integer()), sa.column("positions", sa.JSON()))
    for rows in op.get_bind().scalars(sa.select(trial.c.rows).distinct()).all():
        op.execute(trial.update().where(trial.c.rows == rows).values(positions=list(range(rows))))
