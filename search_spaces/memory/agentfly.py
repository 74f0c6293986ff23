from typing import Any, Literal

from search_spaces.frame import LEARNT, Messages, gist, learnt, nearest, with_note

COST = 2

SHOWN_IN_TRAINING = 4


def memory(
    ctx: Any, messages: Messages, *, k: Literal[2, 4, 8] = 4, reader: Literal["trained", "similar"] = "trained"
) -> Messages:
    """Show cases from a bank of the design's own attempts, failures included, chosen by how well they have served."""
    bank = learnt(learn_cases)
    cases = read(ctx, ctx.task, bank, True)[:SHOWN_IN_TRAINING]
    if not LEARNT.get("training"):
        cases = read(ctx, ctx.task, bank, reader == "trained")[:k]
    shown = [
        f"Task: {task}\n{plan}\nThis {'worked' if reward >= 0.5 else 'FAILED'}." for task, plan, reward, *_ in cases
    ]
    return with_note(messages, "\n\n".join(["Earlier attempts:", *shown])) if shown else messages


def read(ctx: Any, text: str, bank: list[Any], trained: bool) -> list[Any]:
    """A case's worth is its nearness times the estimated chance that an attempt which is shown it succeeds."""
    ranked = nearest(ctx, text, bank)
    worth = [0.8**place * (wins + 0.5) / (uses + 1) for place, (*_, uses, wins) in enumerate(ranked)]
    return [ranked[place] for place in sorted(range(len(ranked)), key=lambda n: -worth[n])] if trained else ranked


def learn_cases(ctx: Any, attempts: list[dict[str, Any]]) -> list[Any]:
    """A case is a task, a plan, a reward, how often it was shown, and the rewards of those attempts."""
    bank = learnt(learn_cases)
    shown = [read(ctx, attempt["input"], bank, True)[:SHOWN_IN_TRAINING] for attempt in attempts]
    for attempt, cases in zip(attempts, shown, strict=True):
        for case in cases:
            case[3:] = case[3] + 1, case[4] + attempt["score"]
    return bank + [[gist(attempt["input"]), attempt["reply"][-800:], attempt["score"], 0, 0] for attempt in attempts]
