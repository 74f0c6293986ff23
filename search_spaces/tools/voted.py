import re
from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, follow_up, nearest_tools, observe, with_tools

COST = 9
HELPS = ("tools",)


def tools(
    ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, offer: Literal["all", "nearest"] = "all"
) -> str:
    """Draw three candidate tool calls, and make the one that wins five votes of the model."""
    messages = with_tools(ctx, messages, ctx.tools if offer == "all" else nearest_tools(ctx, 4))
    drafts = list(dict.fromkeys(ctx.sample(messages, 3)))
    ballot = "\n\n".join(f"Option {number}:\n{draft}" for number, draft in enumerate(drafts, 1))
    question = follow_up(messages, ballot, "Which option is the best next step? Reply with its number.")
    votes = [re.findall(r"\d+", vote)[:1] for vote in ctx.sample(question, 5 if drafts[1:] else 0)]
    best = max(range(len(drafts)), key=lambda index: votes.count([str(index + 1)]))
    return llm(observe(ctx, messages, drafts[best]) or messages)
