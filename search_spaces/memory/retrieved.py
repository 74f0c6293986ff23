from typing import Any, Literal

from search_spaces.frame import Messages, with_examples

COST = 1.4


def memory(
    ctx: Any,
    messages: Messages,
    *,
    k: Literal[1, 2, 3, 5, 8] = 3,
    nearest: Literal["last", "first"] = "last",
    worked: Literal[True, False] = True,
) -> Messages:
    """Show the solved examples that are most like this task."""
    rows = ctx.recall(ctx.task, k, worked=worked)
    return with_examples(messages, rows[::-1] if nearest == "last" else rows, worked)
