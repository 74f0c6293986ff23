from typing import Any, Literal

from search_spaces.frame import Messages, with_examples

COST = 1.5


def memory(
    ctx: Any, messages: Messages, *, k: Literal[2, 4, 8, 16] = 4, worked: Literal[True, False] = True
) -> Messages:
    """Show the same solved examples for every task."""
    return with_examples(messages, ctx.recall("", k, worked=worked), worked)
