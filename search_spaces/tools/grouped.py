import re
from collections.abc import Callable
from typing import Any, Literal

from search_spaces.frame import Messages, answer_with_tools

COST = 4
HELPS = ("tools",)


def tools(ctx: Any, messages: Messages, llm: Callable[[Messages], str], *, calls: Literal[1, 3] = 3) -> str:
    """The model sorts the tools into groups, picks a group for the task, and is offered that group."""
    return answer_with_tools(ctx, messages, llm, ctx.once("group", lambda: chosen_group(ctx)), calls)


def chosen_group(ctx: Any) -> list[str]:
    request = 'Sort these tools into a few groups by purpose. Write a line for each, as in "Title: tool_a, tool_b".'
    lines = ctx.llm("\n".join([*ctx.tools.values(), "", request]), temperature=0).splitlines()
    words = {line: re.findall(r"\w+(?:[-./]\w+)*", line) for line in lines}
    groups = {line: names for line in lines if (names := [word for word in words[line] if word in ctx.tools])}
    menu = "\n".join(f"Group {number}. {line}" for number, line in enumerate(groups, 1))
    reply = ctx.llm(f"{menu}\n\nTask: {ctx.task}\n\nWhich group does it need? Reply with the number.", temperature=0)
    numbered = {str(number): names for number, names in enumerate(groups.values(), 1)}
    return next((numbered[number] for number in re.findall(r"\d+", reply) if number in numbered), list(ctx.tools))
