import re
from typing import Any, Literal

from search_spaces.frame import answer, follow_up, opening

COST = 8


def workflow(ctx: Any, *, most: Literal[2, 3, 5] = 3) -> str:
    """Write a plan, carry out each step in a call of its own, then answer from the results."""
    messages = opening(ctx, f"Write a numbered plan of at most {most} steps. Do not carry it out.")
    reply = ctx.llm(messages, temperature=0)
    for step in re.findall(r"^\W*(?:Step )?\d+[.):]\s*(.+)", reply, re.M)[:most]:
        messages = follow_up(messages, reply, f"Carry out only this step: {step}")
        reply = answer(ctx, messages)
    return answer(ctx, follow_up(messages, reply, "Now give the answer to the task."))
