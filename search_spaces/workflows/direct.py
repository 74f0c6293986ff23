from typing import Any

from search_spaces.frame import answer, opening


def workflow(ctx: Any) -> str:
    """Ask once."""
    return answer(ctx, opening(ctx))
