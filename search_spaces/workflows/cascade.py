from typing import Any, Literal

from search_spaces.frame import LEARNT, answer_by, gist, learnt, nearest, opening

COST = 1.2
HELPS = ("roles",)


def workflow(
    ctx: Any, *, threshold: Literal["0.4", "0.6", "0.8"] = "0.6", scorer: Literal["record", "agreement"] = "record"
) -> str:
    """Ask the models in turn, the cheapest first, until one's answer is trusted."""
    messages = opening(ctx)
    for stage, model in enumerate(ctx.models[:-1]):
        reply = answer_by(ctx, model, messages)
        if LEARNT.get("training"):
            return reply
        by_record = scorer == "record" and not stage  # only the cheapest model has one
        found = ctx.extract(reply)
        trust = record_of(ctx, found) if by_record else agreement(ctx, model, found)
        if trust * bool(found) >= float(threshold):
            return reply
    return answer_by(ctx, ctx.models[-1], messages)


def record_of(ctx: Any, found: str) -> float:
    """The model's score on the nearest rows that it tried, and for a label, whether the nearest rows have it too."""
    cases = nearest(ctx, ctx.task, learnt(learn_record))
    signs = [score for _, _, score in cases[:2]] + [score for _, said, score in cases if said == found][:2]
    if 0 < len(set(targets := [row.target for row in ctx.recall("", 200) if row.target])) <= len(targets) / 4:
        signs += [row.target == found for row in ctx.recall(ctx.task, 4)]
    return float((sum(signs) + 0.5) / (len(signs) + 1))


def agreement(ctx: Any, model: str, found: str) -> float:
    """The share of its answers that are this one, with two more sampled."""
    others = ctx.map(lambda _: ctx.extract(answer_by(ctx, model, opening(ctx), 0.7)), range(2))
    return float((1 + others.count(found)) / 3)


def learn_record(ctx: Any, attempts: list[dict[str, Any]]) -> list[Any]:
    return learnt(learn_record) + [[gist(each["input"]), each["answer"][:200], each["score"]] for each in attempts]
