import re
from typing import Any

from search_spaces.frame import Messages, learnt, with_note

COST = 1.5

WORDS = {
    ("necessary", "firm"): "SHOULD BE NECESSARY to",
    ("necessary", "tentative"): "MAY BE NECESSARY to",
    ("useless", "firm"): "DOES NOT CONTRIBUTE to",
    ("useless", "tentative"): "MAY NOT CONTRIBUTE to",
}


def memory(ctx: Any, messages: Messages) -> Messages:
    """Show causal claims, which the model rewrote after each round of trials on training rows."""
    claims = in_words(learnt(learn_claims))
    return with_note(messages, f"Learnt from earlier trials:\n{claims}") if claims else messages


def in_words(claims: list[Any]) -> str:
    return "\n".join(f"{action} {WORDS[relation, confidence]} {goal}" for action, relation, goal, confidence in claims)


def learn_claims(ctx: Any, attempts: list[dict[str, Any]]) -> list[Any]:
    """Each claim is an action, a relation, a goal and a confidence. The worst and the best trial each rewrite them."""
    claims, ranked = learnt(learn_claims), sorted(attempts, key=lambda attempt: attempt["score"])
    forms = "\n".join(f"ACTION {words} GOAL" for words in WORDS.values())
    kinds = {words: kind for kind, words in WORDS.items()}
    for attempt in [ranked[0], *ranked[1:][-1:]]:
        outcome = f"Score: {attempt['score']:g}. {attempt['feedback']}"
        outcome += f" The right answer: {attempt['target']}" * bool(attempt["target"])
        request = (
            f"Rewrite the list in the light of this trial. Keep at most 8 lines, each in one of these forms:\n{forms}"
        )
        trial = f"Task: {attempt['input']}\n{attempt['reply']}\n{outcome}"
        reply = ctx.llm(f"Known so far:\n{in_words(claims)}\n\n{trial}\n\n{request}", temperature=0)
        lines = re.findall(rf"^[\W\d]*(.{{1,200}}?) ({'|'.join(kinds)}) (.{{1,200}})", reply, re.M)
        new = [[action, kinds[words][0], goal, kinds[words][1]] for action, words, goal in lines if action != "ACTION"]
        claims = new[:8] or claims
    return claims
