from typing import Any

from search_spaces.frame import answer, follow_up, opening

COST = 2


def workflow(ctx: Any) -> str:
    """Ask, then ask for the label once more."""
    messages = opening(ctx)
    return answer(ctx, follow_up(messages, answer(ctx, messages), "Check that, and give the label."))
