from typing import Any, Literal

from search_spaces.frame import answer, answer_with_tools, opening

COST = 3
HELPS = ("tools",)


def workflow(ctx: Any, *, steps: Literal[3, 6, 12] = 6) -> str:
    """Think, call a tool and read its result, in turn, until the answer is known."""
    act = "call one tool, or give" if ctx.native_tools else "give one Action, or"
    request = f'Start each reply with "Thought:" and what you know and need. Then {act} the answer.'
    return answer_with_tools(ctx, opening(ctx, request), lambda sent: answer(ctx, sent), ctx.tools, steps)
