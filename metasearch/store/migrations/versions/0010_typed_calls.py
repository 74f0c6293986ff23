"""Keep a reply's tool calls, finish reason and further token counts, and the cause of a run's stop as a value."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

# How each stored sentence starts, or ends. Any other was a strategy's own.
CAUSES = {
    "the budget limit was reached": "budget",
    "the token limit was reached": "token",
    "the time limit was reached": "time",
    "the design limit was reached": "design",
    "nothing can beat a perfect%": "perfect",
    "the later designs brought no gain%": "stalled",
    "only the meta-model can use up%": "idle",
    "_ proposals in a row were unusable%": "unusable",
    "it was told to finish": "finished",
}


def upgrade() -> None:
    count = sa.Integer().with_variant(sa.BigInteger(), "postgresql")
    op.add_column("call", sa.Column("finish_reason", sa.String(), nullable=True))
    op.add_column("call", sa.Column("tool_calls", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("call", sa.Column("reasoning", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("call", sa.Column("cache_write_tokens", count, nullable=False, server_default="0"))
    op.add_column("call", sa.Column("reasoning_tokens", count, nullable=False, server_default="0"))
    op.add_column("run", sa.Column("stop_cause", sa.String(), nullable=False, server_default=""))
    run = sa.table("run", sa.column("stop_reason"), sa.column("stop_cause"))
    cause = sa.case(*((run.c.stop_reason.like(words), name) for words, name in CAUSES.items()), else_="exhausted")
    op.execute(run.update().where(run.c.stop_reason != "").values(stop_cause=cause))
