"""Give PostgreSQL's integers the 64 bits that SQLite's have."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for table in ("run", "trial", "episode", "call", "charge"):
            for column in sa.inspect(op.get_bind()).get_columns(table):
                if isinstance(column["type"], sa.Integer):
                    op.alter_column(table, column["name"], type_=sa.BigInteger())
        op.execute("ALTER SEQUENCE charge_id_seq AS bigint")
