import re
from typing import Any, Literal

from search_spaces.frame import answer, follow_up, opening

COST = 4


def workflow(ctx: Any, *, rounds: Literal[1, 2, 3] = 1) -> str:
    """Draft, criticise the draft, and revise it until the critic is content."""
    messages = opening(ctx)
    draft = answer(ctx, messages)
    for _ in range(rounds):
        review = follow_up(messages, draft, "Name any mistake in that reply. If it has none, say only CORRECT.")
        criticism = ctx.llm(review, temperature=0)
        if re.match(r"[ *]*CORRECT\b", criticism.upper()):
            break
        messages = follow_up(review, criticism, "Use that criticism to answer the task again.")
        draft = answer(ctx, messages)
    return draft
