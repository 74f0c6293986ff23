from typing import Any, Literal

from search_spaces.frame import Messages, with_examples

COST = 1.4


def memory(
    ctx: Any, messages: Messages, *, k: Literal[1, 2, 4, 6] = 2, best: Literal["last", "first"] = "first"
) -> Messages:
    """Show the examples that are most like the input."""
    rows = ctx.recall(ctx.task, k)
    return with_examples(messages, rows[::-1] if best == "last" else rows, False)
