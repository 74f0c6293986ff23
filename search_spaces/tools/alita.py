import re
from collections.abc import Callable
from typing import Any

from search_spaces.frame import Messages, follow_up, learnt, with_note

COST = 1.5
HELPS = ("number", "exact", "math", "custom")

MADE_IN_A_ROUND, REPAIRS = 2, 2


def tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str]) -> str:
    """Run the nearest of the tools that the design wrote and tested on training rows, and show the model its result."""
    kept = learnt(learn_tools)
    for purpose, _, code in (kept[index] for index in ctx.rank(ctx.task, [" ".join(tool[:2]) for tool in kept])):
        result, failed = used(ctx, code, ctx.task)
        if not failed:
            return llm(with_note(messages, f"A tested tool ({purpose}) gives, for this task: {result}"))
    return llm(messages)


def used(ctx: Any, code: str, text: str) -> tuple[str, bool]:
    """The tool's result or its error, and whether it gave none."""
    variables: dict[str, Any] = {"task_text": text}
    printed = ctx.python(f"{code}\ntool_result = tool(task_text)", variables)
    failed = variables.get("tool_result") is None
    return (printed or "it returned None") if failed else str(variables["tool_result"])[:1000], failed


def learn_tools(ctx: Any, attempts: list[dict[str, Any]]) -> list[Any]:
    """A tool is its purpose, the row that it was made for, and its code. It is kept only if it solves that row."""
    kept, made = learnt(learn_tools), 0
    for attempt in attempts:
        if attempt["score"] < 1 and attempt["target"] and made < MADE_IN_A_ROUND:
            solved = any(not objection(ctx, code, attempt) for *_, code in kept)
            kept, made = kept + ([] if solved else written(ctx, attempt)), made + (not solved)
    return kept


def written(ctx: Any, attempt: dict[str, Any]) -> list[Any]:
    request = "In one line, name the ability that this takes. Then write a python block with def tool(text), which "
    request += "works out the answer for any task of this kind, or returns None. Use only the standard library."
    messages = [{"role": "user", "content": f"{attempt['input']}\n\n{request}"}]
    for _ in range(1 + REPAIRS):
        reply = ctx.llm(messages, temperature=0)
        block = re.search(r"```\w*\s*\n(.{1,6000}?)```", reply, re.S)
        if not (problem := objection(ctx, block[1], attempt) if block else "there is no python block") and block:
            return [[reply.partition("\n")[0].strip("` ")[:200], attempt["input"][:300], block[1]]]
        messages = follow_up(messages, reply, f"That does not work: {problem}\nSend the whole block again.")
    return []


def objection(ctx: Any, code: str, attempt: dict[str, Any]) -> str:
    """The target is never told, or a tool could simply return it."""
    result, failed = used(ctx, code, attempt["input"])
    given, right = (ctx.extract(f"Answer: {text}").casefold() for text in (result, attempt["target"]))
    return result if failed else "" if given == right else f"it gives {result}, which is wrong"
