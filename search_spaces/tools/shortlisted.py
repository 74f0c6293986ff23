from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, nearest_tools, use_tools, with_tools

COST = 2
HELPS = ("tools",)


def tools(
    ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, k: Literal[2, 4, 8] = 4, calls: Literal[1, 3] = 3
) -> str:
    """Offer only the tools whose descriptions are most like the task."""
    return use_tools(ctx, with_tools(ctx, messages, nearest_tools(ctx, k)), llm, calls)
