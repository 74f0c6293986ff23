"""A module that calls tools through the frame's helpers. It is model-written."""

from typing import Literal

from search_spaces.frame import nearest_tools, observe, use_tools, with_tools

COST = 2
HELPS = ("tools",)


def tools(ctx, messages, llm, *, calls: Literal[1, 2] = 2):
    """Make the first tool call here, and leave any further ones to the frame."""
    offered = with_tools(ctx, messages, nearest_tools(ctx, 2))
    reply = llm(offered)
    longer = observe(ctx, offered, reply)
    if longer is None:
        return reply
    assert longer[-1]["content"].startswith("Observation: ")
    return use_tools(ctx, longer, llm, calls)
