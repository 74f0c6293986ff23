from typing import Any, Literal

from search_spaces.frame import LEARNT, answer_by, gist, learnt, nearest, opening

COST = 1.1
HELPS = ("roles",)


def workflow(ctx: Any, *, share: Literal["0.2", "0.5", "0.8"] = "0.5") -> str:
    """Send the dearest model that share of the inputs which are most like those that the cheapest got wrong."""
    cases, strong = learnt(learn_misses), False
    if cases and not LEARNT.get("training"):
        usual = [need(ctx, case[0], [other for other in cases if other is not case]) for case in cases]
        own = need(ctx, ctx.task, cases)
        strong = (0.5 + sum((each > own) + (each == own) / 2 for each in usual)) / (len(usual) + 1) < float(share)
    return answer_by(ctx, ctx.models[-1 if strong else 0], opening(ctx))


def need(ctx: Any, text: str, cases: list[Any]) -> float:
    """How much the cheapest model missed on the nearest rows. Each further one counts for less."""
    return float(sum((1 - score) * 0.7**place for place, (_, score) in enumerate(nearest(ctx, text, cases))))


def learn_misses(ctx: Any, attempts: list[dict[str, Any]]) -> list[Any]:
    return learnt(learn_misses) + [[gist(attempt["input"]), attempt["score"]] for attempt in attempts]
