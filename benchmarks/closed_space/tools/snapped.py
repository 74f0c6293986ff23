from collections.abc import Callable
from typing import Any

from search_spaces.frame import Messages


def tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str]) -> str:
    """Turn a reply that is no label into the label with the most similar words."""
    reply, labels = llm(messages), sorted({row.target for row in ctx.recall("", 1000)})
    if ctx.extract(reply) in labels:
        return reply
    return f"Answer: {labels[ctx.rank(reply.replace('_', ' '), [label.replace('_', ' ') for label in labels])[0]]}"
