"""What every composed design starts from: empty slots, and the two functions that join them."""

from collections.abc import Callable
from typing import Any

Messages = list[dict[str, str]]

GUIDANCE = ""


def planning(ctx: Any) -> str:
    """No plan."""
    return ""


def memory(ctx: Any, messages: Messages) -> Messages:
    """No memory."""
    return messages


def tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str]) -> str:
    """No tools."""
    return llm(messages)


def opening(ctx: Any, request: str = "") -> Messages:
    """The start of a conversation: the instructions, then the task with its plan and a request."""
    plan = planning(ctx)
    question = [ctx.task, plan and f"Plan:\n{plan}", request]
    return [
        {"role": "system", "content": f"{ctx.instructions}\n\n{GUIDANCE}".strip()},
        {"role": "user", "content": "\n\n".join(filter(None, question))},
    ]


def answer(ctx: Any, messages: Messages, temperature: float = 0) -> str:
    """The model's next reply in a conversation, made with the design's memory and tools."""
    return tools(ctx, messages, lambda sent: ctx.llm(memory(ctx, sent), temperature=temperature))


def follow_up(messages: Messages, reply: str, request: str) -> Messages:
    """A conversation continued by the model's reply and a further request."""
    return [*messages, {"role": "assistant", "content": reply or "..."}, {"role": "user", "content": request}]


def majority(ctx: Any, replies: list[str]) -> str:
    """The first reply that gives the most common answer."""
    answers = [ctx.extract(reply).casefold() for reply in replies]
    return replies[answers.index(max(answers, key=lambda found: answers.count(found) if found else 0))]


def with_examples(messages: Messages, rows: list[Any], worked: bool) -> Messages:
    """A conversation with solved training rows as earlier turns, after the instructions."""
    turns = []
    for row in rows:
        reply = f"{row.solution if worked else ''}\nAnswer: {row.target}".strip()
        turns += [{"role": "user", "content": row.input}, {"role": "assistant", "content": reply}]
    return [messages[0], *turns, *messages[1:]]


def with_note(messages: Messages, note: str) -> Messages:
    """A conversation whose instructions end with `note`."""
    return [{"role": "system", "content": f"{messages[0]['content']}\n\n{note}"}, *messages[1:]]
