"""What takes the place of the frame's functions when the user's own prompt or schema sets the form of a reply."""

from collections.abc import Callable
from typing import Any

from search_spaces.frame import Messages, memory, observe, tools, with_note


def answer(ctx: Any, messages: Messages, temperature: float = 0) -> str:
    """The model's next reply in a conversation, made with the design's memory and tools."""
    return tools(ctx, messages, lambda sent: ctx.llm(memory(ctx, sent), schema=ctx.schema, temperature=temperature))


def answer_by(ctx: Any, model: str, messages: Messages, temperature: float = 0) -> str:
    """`answer`, from the model in one of the run's roles."""
    return tools(
        ctx, messages, lambda sent: ctx.llm(memory(ctx, sent), schema=ctx.schema, temperature=temperature, model=model)
    )


def with_examples(messages: Messages, rows: list[Any], worked: bool) -> Messages:
    """A conversation with training rows as earlier turns. The form that was asked for has no place for working."""
    if rows and not rows[0].target:
        return with_note(messages, "\n\n".join(f"A solved case:\n{row.input}\n{row.solution}" for row in rows))
    turns = []
    for row in rows:
        turns += [{"role": "user", "content": row.input}, {"role": "assistant", "content": row.reply}]
    return [messages[0], *turns, *messages[1:]]


def use_tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str], calls: int) -> str:
    """The model's reply once it has made up to `calls` tool calls. A schema would leave no room to write one."""
    if not calls:
        return llm(messages)
    with ctx.without_schema():
        reply = llm(messages)
    if longer := observe(ctx, messages, reply):
        return use_tools(ctx, longer, llm, calls - 1)
    return llm(messages) if ctx.schema else reply
