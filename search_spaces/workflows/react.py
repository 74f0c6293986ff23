from typing import Any, Literal

from search_spaces.frame import answer, opening, use_tools, with_tools

COST = 3
HELPS = ("tools",)


def workflow(ctx: Any, *, steps: Literal[3, 6, 12] = 6) -> str:
    """Think, call a tool and read its result, in turn, until the answer is known."""
    request = 'Start each reply with "Thought:" and what you know and need. Then give one Action, or the answer.'
    return use_tools(ctx, with_tools(ctx, opening(ctx, request), ctx.tools), lambda sent: answer(ctx, sent), steps)
