"""DyLAN's team selection (arXiv 2310.02170). docs/strategies.md lists the differences."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

from metasearch.design import Design
from metasearch.space import Space
from metasearch.space.space import assigned, constant
from metasearch.strategies.history import Exhausted, History, Proposal
from metasearch.strategies.meta_agent import MetaAgent

CANDIDATES = ("generalist", "mathematician", "programmer", "economist", "linguist", "lawyer", "scientist")
TRIAL_ROWS, TRIALS = 4, 3  # queries that each further trial adds, and how many trials there are
SIZES = (4, 3, 2)
# They speak in another order on each row, or an early stop would always favour the first.
_PROBE = f"""import json, random

def workflow(ctx):
    return json.dumps(deliberate(ctx, tuple(random.sample({CANDIDATES!r}, {len(CANDIDATES)})), 3))"""


def importances(rounds: Sequence[Mapping[str, Any]]) -> list[Counter[str]]:
    """For each round, each agent's share. A round holds their `answer`, and `ratings` of the round before."""
    answers = Counter(said["answer"] for said in rounds[-1].values())
    final = max(answers, key=lambda answer: answers[answer] * bool(answer))
    shares = [Counter({name: 1 / answers[final] for name, said in rounds[-1].items() if said["answer"] == final})]
    for later in reversed(rounds[1:]):
        earlier = Counter[str]()
        for name, share in shares[0].items():
            ratings = later[name]["ratings"]
            earlier.update({rated: share * rating / sum(ratings.values()) for rated, rating in ratings.items()})
        shares.insert(0, earlier)
    return shares


class DyLan:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space, self._evaluator = space, meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        team = self._space.graft(
            Design(history.base(self._space).source), self._space.compose({"workflow": "dylan"}).source, "workflow"
        )
        probe = self._space.edit(team, _PROBE)
        for trials in range(1, TRIALS + 1):
            totals, episodes = Counter[str](), self._evaluator.on_first_rows(probe, TRIAL_ROWS * trials)
            if all(episode.failed for episode in episodes):
                raise Exhausted(f"the whole team failed on every trial query: {episodes[0].error[-200:]}")
            for episode in episodes:
                for shares in [] if episode.failed else importances(json.loads(episode.reply)):
                    totals.update(shares)
            ranked = sorted(CANDIDATES, key=lambda name: -totals[name])
            for size in SIZES:
                design = assigned(team, "TEAM", tuple(name for name in CANDIDATES if name in ranked[:size]))
                if design.id not in history.seen:
                    why = ", ".join(f"{name} {totals[name]:.1f}" for name in constant(design.source, "TEAM", ()))
                    return Proposal(
                        design, "dylan", (str(history.base(self._space).design_id),), f"The most important: {why}."
                    )
        raise Exhausted("every team that the trial queries point to has been tried")
