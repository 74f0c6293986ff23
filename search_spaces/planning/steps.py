from typing import Any, Literal

COST = 3

WORDINGS = {
    "steps": "List at most {} short steps that would solve this.",
    "hops": "List at most {} facts to establish, each following from the one before.",
    "timed": "List at most {} subtasks, and say for each which others must be done first.",
    "goals": "List at most {} goals to reach in turn, the last being the answer.",
    "todo": "Write the shortest to-do list for this: at most {} items, of one sentence each.",
    "fewest": "Think about what this needs, then list the fewest tasks that will do, {} at most.",
}


def planning(
    ctx: Any,
    *,
    most: Literal[2, 3, 5] = 3,
    wording: Literal["steps", "hops", "timed", "goals", "todo", "fewest"] = "steps",
) -> str:
    """One call lists the steps, and the workflow reads the list as its plan. No subtask is run apart."""
    request = f"{WORDINGS[wording].format(most)} Do not carry them out."
    return str(ctx.llm(f"{ctx.task}\n\n{request}", system=ctx.instructions, temperature=0))
