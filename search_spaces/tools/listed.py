from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, answer_with_tools

COST = 2
HELPS = ("tools",)


def tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, calls: Literal[1, 3, 6] = 3) -> str:
    """Offer every tool, and make the calls that the model writes."""
    return answer_with_tools(ctx, messages, llm, ctx.tools, calls)
