from typing import Any, Literal

from search_spaces.frame import Messages, with_examples

COST = 1.5


def memory(ctx: Any, messages: Messages, *, k: Literal[3, 10] = 3) -> Messages:
    """Show the same examples for every input."""
    return with_examples(messages, ctx.recall("", k), False)
