from collections.abc import Callable
from typing import Any, Literal


Messages = list[dict[str, str]]


def with_examples(messages: Messages, rows: list[Any], worked: bool) -> Messages:
    """A conversation with solved training rows as earlier turns, after the instructions."""
    turns = []
    for row in rows:
        reply = f"{row.solution if worked else ''}\nAnswer: {row.target}".strip()
        turns += [{"role": "user", "content": row.input}, {"role": "assistant", "content": reply}]
    return [messages[0], *turns, *messages[1:]]


def memory(
    ctx: Any,
    messages: Messages,
    *,
    k: Literal[1, 2, 3, 5, 8] = 3,
    nearest: Literal["last", "first"] = "last",
    worked: Literal[True, False] = True,
) -> Messages:
    """Show the solved examples that are most like this task."""
    rows = ctx.recall(ctx.task, k, worked=worked)
    return with_examples(messages, rows[::-1] if nearest == "last" else rows, worked)


def tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str]) -> str:
    """No tools."""
    return llm(messages)


def answer(ctx: Any, messages: Messages, temperature: float = 0) -> str:
    """The model's next reply in a conversation, made with the design's memory and tools."""
    return tools(ctx, messages, lambda sent: ctx.llm(memory(ctx, sent), temperature=temperature))


GUIDANCE = ""


def planning(ctx: Any) -> str:
    """No plan."""
    return ""


def opening(ctx: Any, request: str = "") -> Messages:
    """The start of a conversation: the instructions, then the task with its plan and a request."""
    plan = planning(ctx)
    question = [ctx.task, plan and f"Plan:\n{plan}", request]
    return [
        {"role": "system", "content": f"{ctx.instructions}\n\n{GUIDANCE}".strip()},
        {"role": "user", "content": "\n\n".join(filter(None, question))},
    ]


def workflow(ctx: Any) -> str:
    """Ask once."""
    return answer(ctx, opening(ctx))
