from typing import Any, Literal

from search_spaces.frame import answer_by, opening

HELPS = ("roles",)


def workflow(ctx: Any, *, model: Literal["cheapest", "second", "dearest"] = "cheapest") -> str:
    """Ask one of the run's models, the same for every input."""
    place = {"cheapest": 0, "second": 1, "dearest": len(ctx.models)}[model]
    return answer_by(ctx, ctx.models[min(place, len(ctx.models) - 1)], opening(ctx))
