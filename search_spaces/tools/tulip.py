import re
from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, answer_with_tools

COST = 3
HELPS = ("tools",)

LEAST_SHARED = 0.3  # of a subtask's words, in the description of its nearest tool


def tools(
    ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, k: Literal[1, 2, 4] = 2, depth: Literal[2, 3] = 2
) -> str:
    """Split the task, look up tools for each part, and split again any part that no tool is near to."""
    names = ctx.once("found tools", lambda: looked_up(ctx, ctx.task, k, depth))
    return answer_with_tools(ctx, messages, llm, dict.fromkeys(names), 6)


def looked_up(ctx: Any, task: str, k: int, depth: int) -> list[str]:
    request = "Split this into at most three simple actions that a program could do, a numbered line each."
    parts = re.findall(r"^\W*\d+[.):]\s*(.+)", ctx.llm(f"{task}\n\n{request}", temperature=0), re.M)[:3]

    def for_part(part: str) -> list[str]:
        names = [list(ctx.tools)[index] for index in ctx.rank(part, ctx.tools.values())[:k]]
        near = any(len(stems(part) & stems(ctx.tools[name])) >= LEAST_SHARED * len(stems(part)) for name in names)
        return names if near or depth == 1 or not parts else looked_up(ctx, part, k, depth - 1)

    return [name for names in ctx.map(for_part, parts or [task]) for name in names]


def stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[^\W\d_]{4,}", text.casefold())}
