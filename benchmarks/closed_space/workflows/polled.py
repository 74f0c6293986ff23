from typing import Any

from search_spaces.frame import answer, majority, opening

COST = 3


def workflow(ctx: Any) -> str:
    """The most likely reply and two sampled ones vote."""
    return majority(ctx, [answer(ctx, opening(ctx), temperature) for temperature in (0, 0.7, 0.7)])
