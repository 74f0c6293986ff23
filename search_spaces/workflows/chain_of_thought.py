from typing import Any, Literal

from search_spaces.frame import answer, opening

COST = 2


def workflow(ctx: Any, *, length: Literal["brief", "full"] = "brief") -> str:
    """Ask for the reasoning before the answer."""
    steps = "in a few short steps" if length == "brief" else "one step at a time, checking each step"
    return answer(ctx, opening(ctx, f"Work this out {steps}, then give the answer."))
