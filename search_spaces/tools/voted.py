import re
from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, follow_up, nearest_tools, observe, with_tool_results, with_tools

COST = 9
HELPS = ("tools",)


def tools(
    ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, offer: Literal["all", "nearest"] = "all"
) -> str:
    """Draw three candidate tool calls, and make the one that wins five votes of the model."""
    names = ctx.tools if offer == "all" else nearest_tools(ctx, 4)
    if not ctx.native_tools:
        messages = with_tools(ctx, messages, names)
        return llm(observe(ctx, messages, elected(ctx, messages, ctx.sample(messages, 3))) or messages)
    with ctx.offer(names):
        drafts = ctx.sample(messages, 3)
    return llm(with_tool_results(ctx, messages, elected(ctx, messages, drafts)) or messages)


def elected(ctx: Any, messages: Messages, drafts: list[str]) -> str:
    """The draft that most of five votes choose."""
    options = {spelled_out(draft): draft for draft in drafts}
    ballot = "\n\n".join(f"Option {number}:\n{text}" for number, text in enumerate(options, 1))
    question = follow_up(messages, ballot, "Which option is the best next step? Reply with its number.")
    votes = [re.findall(r"\d+", vote)[:1] for vote in ctx.sample(question, 5 if len(options) > 1 else 0)]
    best = max(range(len(options)), key=lambda index: votes.count([str(index + 1)]))
    return list(options.values())[best]


def spelled_out(draft: str) -> str:
    """A reply with its native tool calls, if it has any, written after it."""
    response = getattr(draft, "response", None)
    calls = [f"Call {call.name} with {call.arguments}" for call in response.tool_calls] if response else []
    return "\n".join([draft, *calls]).strip()
