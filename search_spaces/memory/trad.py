from typing import Any, Literal

from search_spaces.frame import Messages, learnt, with_note

COST = 2.5
HELPS = ("success", "progress")

MOST_STEPS, EPISODES = 20, 4  # that are indexed: of each solved episode, and how many of those


def memory(ctx: Any, messages: Messages, *, k: Literal[1, 2, 4] = 2, around: Literal[0, 1, 2] = 1) -> Messages:
    """Think about this step, then show the single steps of solved episodes whose thoughts are most like that."""
    episodes = learnt(learn_thoughts)
    places = [(steps, index) for steps in episodes for index in range(len(steps))]
    if not places:
        return messages
    latest = "\n".join(f"> {step.action}\n{step.observation[:300]}" for step in ctx.steps[-2:])
    own = ctx.once(f"thought {len(ctx.steps)}", lambda: thought(ctx, ctx.task, latest))
    shown = []
    for steps, index in (places[n] for n in ctx.rank(own, [steps[index][0] for steps, index in places])[:k]):
        near = range(max(index - around, 0), min(index + around + 1, len(steps)))
        shown.append("\n".join(f"[step {place - index:+d}] {steps[place][1]}" for place in near))
    return with_note(messages, "\n\n".join(["Steps from solved tasks. Step +0 is most like your next.", *shown]))


def thought(ctx: Any, task: str, latest: str) -> str:
    request = "In one sentence, say what kind of step is needed next, and why."
    return str(ctx.llm(f"{task}\n\n{latest}\n\n{request}", temperature=0, max_tokens=100))


def learn_thoughts(ctx: Any, attempts: list[dict[str, Any]]) -> list[Any]:
    """One more solved episode, as a thought and a text for each step: from memory, or else from these attempts."""
    known = learnt(learn_thoughts)
    solved = [(row.input, row.solution) for row in ctx.recall("", EPISODES, worked=True) if row.solution][len(known) :]
    solved += [(attempt["input"], attempt["reply"]) for attempt in attempts if attempt["score"] == 1]
    for task, transcript in solved[:1]:
        steps = [f"> {step[:400]}" for step in f"\n{transcript}".split("\n> ")[1 : MOST_STEPS + 1]]
        before = ["\n".join(steps[max(index - 2, 0) : index]) for index in range(len(steps))]
        thoughts = ctx.map(lambda latest, task=task: thought(ctx, task, latest), before)
        known.append([list(pair) for pair in zip(thoughts, steps, strict=True)])
    return known
