from typing import Any, Literal

from search_spaces.frame import answer, majority, opening

COST = 5


def workflow(
    ctx: Any,
    *,
    votes: Literal[3, 5, 9] = 3,
    temperature: Literal["0.4", "0.7", "1.0"] = "0.7",
) -> str:
    """Sample several lines of reasoning and take the most common answer."""
    messages = opening(ctx, "Work this out in a few short steps, then give the answer.")
    return majority(ctx, ctx.map(lambda _: answer(ctx, messages, float(temperature)), range(votes)))
