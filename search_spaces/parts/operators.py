"""AFlow's operators. A workflow that `--strategy aflow` writes may call them."""

import re
from typing import Any

from search_spaces.frame import answer, follow_up, opening


def custom(ctx: Any, request: str, temperature: float = 0) -> str:
    """One call on the task, with any request."""
    return answer(ctx, opening(ctx, request), temperature)


def generate(ctx: Any, temperature: float = 0) -> str:
    """Reason, then answer."""
    return custom(ctx, "Work this out in a few short steps, then give the answer.", temperature)


def ensemble(ctx: Any, replies: list[str]) -> str:
    """The model picks the reply that agrees most with the others."""
    listed = "\n\n".join(f"Reply {number}:\n{reply}" for number, reply in enumerate(replies, 1))
    choice = ctx.llm(f"{ctx.task}\n\n{listed}\n\nWhich agrees most with the rest? Give its number.", temperature=0)
    numbered = {str(number): reply for number, reply in enumerate(replies, 1)}
    return next((numbered[number] for number in re.findall(r"\d+", choice) if number in numbered), replies[0])


def review(ctx: Any, reply: str) -> str:
    """What is wrong with a reply; empty if nothing is."""
    request = "Name any mistake in that reply. If it has none, say only CORRECT."
    found = str(ctx.llm(follow_up(opening(ctx), reply, request), temperature=0))
    return "" if re.match(r"[ *]*CORRECT\b", found.upper()) else found


def revise(ctx: Any, reply: str, feedback: str) -> str:
    """A new reply that meets the feedback."""
    return answer(ctx, follow_up(opening(ctx), reply, f"{feedback}\n\nAnswer the task again."))


def programmer(ctx: Any) -> str:
    """Write code for the task and run it, in up to three tries. Returns what it printed."""
    messages, output = opening(ctx, "Reply with one python block that prints the answer."), ""
    for _ in range(3):
        reply = ctx.llm(messages, temperature=0)
        block = re.search(r"```\w*\s*\n(.*?)```", reply, re.S)
        output = ctx.python(block[1]) if block else "Error: there was no block"
        if not re.search(r"^\w*Error: ", output, re.M):
            break
        messages = follow_up(messages, reply, f"{output}\nMend the code.")
    return output
