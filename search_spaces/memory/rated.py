import re
from typing import Any, Literal

from search_spaces.frame import Messages, with_examples

COST = 2.5


def memory(ctx: Any, messages: Messages, *, k: Literal[3, 5, 8] = 3, keep: Literal[1, 2] = 1) -> Messages:
    """The model rates the nearest solved examples for relevance, and only the best are shown."""
    rows = ctx.recall(ctx.task, k, worked=True)
    cases = "\n".join(f"Case {number}: {row.input}" for number, row in enumerate(rows, 1))
    request = 'Rate from 0 to 9 how much each case is like the task, a line each, as in "Case 1: 7".'
    reply = ctx.once("ratings", lambda: ctx.llm(f"{cases}\n\nTask: {ctx.task}\n\n{request}", temperature=0))
    ratings = {int(number): int(rating) for number, rating in re.findall(r"(\d)\W*:\W*(\d\d?)", reply)}
    best = sorted(range(len(rows)), key=lambda index: -ratings.get(index + 1, 0))[:keep]
    return with_examples(messages, [rows[index] for index in reversed(best)], True)
