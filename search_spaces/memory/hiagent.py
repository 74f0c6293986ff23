import re
from functools import partial
from typing import Any, Literal

from search_spaces.frame import Messages, with_note

COST = 1.8
HELPS = ("success", "progress")


def memory(ctx: Any, messages: Messages, *, patience: Literal[4, 8] = 8) -> Messages:
    """Work towards one subgoal at a time. Its steps are shown in full, and those of earlier ones as summaries."""
    goals, wanted = ctx.once(f"subgoals {len(ctx.steps)}", lambda: subgoals(ctx, patience))
    ends = [start for _, start in goals[1:]]
    lines = []
    for number, ((goal, start), end) in enumerate(zip(goals, ends, strict=False), 1):
        detail = steps_from(ctx, start, end)
        request = f"Subgoal: {goal}\n{detail}\n\nIn one sentence: what was learnt, and was the subgoal reached?"
        summary = ctx.once(f"summary {number}", partial(ctx.llm, request, temperature=0))
        lines.append(f"Subgoal {number}: {goal}\n{detail if number == wanted else summary}")
    note = "\n".join([*lines, f"Your subgoal now: {goals[-1][0]}"])
    dropped = max(len(ctx.history) - 2 * max(len(ctx.steps) - goals[-1][1], 1), 0)  # the latest step is always shown
    return with_note([*messages[:2], *messages[2 + dropped :]], note)


def subgoals(ctx: Any, patience: int) -> tuple[list[tuple[str, int]], int]:
    """Each subgoal with the step at which it began, and the number of one whose detail the model wants again."""
    goals = ctx.state.setdefault("subgoals", [])
    start = goals[-1][1] if goals else 0
    listed = "\n".join(f"Subgoal {number}: {goal}" for number, (goal, _) in enumerate(goals, 1))
    request = 'If the last subgoal still stands, say GO ON. If not, write "Subgoal:" and the next one. '
    request += 'To see an earlier one\'s steps again, write "Recall:" and its number.'
    reply = ctx.llm(f"{ctx.task}\n\n{listed}\n{steps_from(ctx, start, len(ctx.steps))}\n\n{request}", temperature=0)
    new, wanted = re.search(r"Subgoal *\d*: *(.+)", reply), re.search(r"Recall: *(\d{1,3})", reply)
    if not goals or (new and new[1] != goals[-1][0]) or len(ctx.steps) - start >= patience:
        goals.append((new[1] if new else goals[-1][0] if goals else "Complete the task.", len(ctx.steps)))
    return list(goals), int(wanted[1]) if wanted else 0


def steps_from(ctx: Any, start: int, end: int) -> str:
    return "\n".join(f"> {step.action}\n{step.observation[:1000]}" for step in ctx.steps[start:end])
