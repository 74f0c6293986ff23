from typing import Any, Literal

from search_spaces.frame import Messages, answer, follow_up, majority, opening

COST = 10


def workflow(ctx: Any, *, agents: Literal[2, 3, 4] = 3, rounds: Literal[2, 3] = 2) -> str:
    """Agents answer alone, then revise after reading each other; the last round votes."""
    dialogues = [opening(ctx, "Give your reasons briefly, then the answer.")] * agents
    replies: list[str] = []
    for _ in range(rounds):
        if replies:
            dialogues = [hear_others(dialogue, replies, own) for own, dialogue in enumerate(dialogues)]
        replies = ctx.map(lambda dialogue: answer(ctx, dialogue, 0.7), dialogues)
    return majority(ctx, replies)


def hear_others(dialogue: Messages, replies: list[str], own: int) -> Messages:
    others = "\n\n".join(f"Another solver wrote:\n{reply}" for agent, reply in enumerate(replies) if agent != own)
    return follow_up(dialogue, replies[own], f"{others}\n\nWeigh this against your own reply, and answer again.")
