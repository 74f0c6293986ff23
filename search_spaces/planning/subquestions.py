import re
from typing import Any, Literal

COST = 6


def planning(ctx: Any, *, most: Literal[2, 3, 4] = 2) -> str:
    """Split the task into easier questions and answer them in order, each seeing those before it."""
    request = f"Write at most {most} simpler questions to settle first, one per line. Do not answer them."
    listed = ctx.llm(f"{ctx.task}\n\n{request}", system=ctx.instructions, temperature=0)
    notes = ""
    for question in re.findall(r"^.*[?？]", listed, re.M)[:most]:
        reply = ctx.llm(f"{ctx.task}\n\n{notes}{question}", system="Reply in one sentence.", temperature=0)
        notes += f"{question}\n{reply}\n"
    return notes.strip()
