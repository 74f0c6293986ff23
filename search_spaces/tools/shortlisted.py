from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, answer_with_tools, nearest_tools

COST = 2
HELPS = ("tools",)


def tools(
    ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, k: Literal[2, 4, 8] = 4, calls: Literal[1, 3] = 3
) -> str:
    """Offer only the tools whose descriptions are most like the task."""
    return answer_with_tools(ctx, messages, llm, nearest_tools(ctx, k), calls)
