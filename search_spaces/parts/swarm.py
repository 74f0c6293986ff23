"""The graph of agents whose edges `--strategy gptswarm` chooses."""

from typing import Any

from search_spaces.frame import answer, majority, opening

AGENTS = (
    "",
    "Work this out in a few short steps, then give the answer.",
    "State the principle that applies, use it, then give the answer.",
    "Name the trap in this task, avoid it, then give the answer.",
)
EDGES: list[tuple[int, int]] = []


def workflow(ctx: Any) -> str:
    """Each agent reads those with an edge to it. Those with an edge to the output, the node after the last, vote."""
    votes = heard_by(ctx, len(AGENTS))
    return majority(ctx, votes) if votes else ""


def heard_by(ctx: Any, node: int) -> list[str]:
    def reply(agent: int) -> str:
        heard = [f"Another solver wrote:\n{text}" for text in heard_by(ctx, agent)]
        return answer(ctx, opening(ctx, "\n\n".join([*heard, AGENTS[agent]]).strip()))

    sources = [source for source, target in EDGES if target == node]
    return list(ctx.map(lambda agent: ctx.once(f"agent {agent} {len(ctx.steps)}", lambda: reply(agent)), sources))
