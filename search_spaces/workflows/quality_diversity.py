from typing import Any, Literal

from search_spaces.frame import answer, follow_up, opening

COST = 8


def workflow(ctx: Any, *, attempts: Literal[2, 3, 4] = 3) -> str:
    """Each attempt sees the earlier ones and takes another route; a last call weighs them all."""
    messages = opening(ctx, "Work this out in a few short steps, then give the answer.")
    for attempt in range(1, attempts + 1):
        again = "Solve it again by a route that you have not used."
        decide = "Compare your attempts, and give the answer that is best supported."
        messages = follow_up(messages, answer(ctx, messages, 0.7), again if attempt < attempts else decide)
    return answer(ctx, messages)
