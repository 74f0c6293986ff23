"""The default strategy: the tree picks a parent, a bandit picks an operator, the value model picks a child."""

from dataclasses import replace
from itertools import takewhile
from random import Random

from metasearch.space import Space
from metasearch.store import Trial
from metasearch.strategies import operators
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.options import Options
from metasearch.strategies.tree import build_tree, select
from metasearch.strategies.value_model import ValueModel
from metasearch.strategies.warmup import warm_up

# Imagined (successes, failures) with which each operator starts.
PRIORS = {"meta": (2, 1), "guidance": (1, 3), "swap": (1, 1), "knob": (1, 1), "crossover": (1, 2)}
BACKOFF = 3
WARM_UP = 6


def next_parent(history: History, model: ValueModel) -> Trial:
    return select(build_tree(history.scored, model.estimates))


class Mcts:
    def __init__(self, space: Space, meta: MetaAgent, options: Options) -> None:
        self._space, self._meta, self._options = space, meta, options

    def ask(self, history: History, rng: Random) -> Proposal | None:
        model = self._options.fit(self._space, history, self._meta)
        proposal = warm_up(self._space, history, rng, self._options.warmup_or(WARM_UP))
        proposal = proposal or self._expand(history, model, rng)
        if proposal is None or proposal.design is None:
            return proposal
        return replace(proposal, predicted=model.screen([proposal.design])[0].score)

    def _expand(self, history: History, model: ValueModel, rng: Random) -> Proposal | None:
        chosen = next_parent(history, model)
        best = max(estimate.score for estimate in model.estimates.values())
        # Any other design stands in if the chosen one has no edit left.
        others = sorted(history.scored, key=lambda trial: -model.estimates[trial.design_id].score)
        for parent in [chosen, *others]:
            for operator in self._operators(history, rng):
                if operator == self._meta.operator:
                    return self._meta.propose(parent, history, rng)
                if children := operators.children(operator, self._space, parent, history):
                    rng.shuffle(children)
                    predictions = model.screen([child.design for child in children if child.design])
                    promise = [each.expected_gain(best) / each.cost for each in predictions]
                    return children[promise.index(max(promise))]
        return None

    def _operators(self, history: History, rng: Random) -> list[str]:
        """The operators in order of preference, by Thompson sampling. The meta-agent has the first turn."""
        meta = self._meta.operator
        attempts = [trial for trial in history.trials if trial.operator == meta]
        if not attempts:
            return [meta]
        draws = {}
        for operator in [*operators.OPERATORS, *([] if _resting(attempts, history) else [meta])]:
            results = [trial.status == "led" for trial in history.trials if trial.operator == operator]
            wins, losses = PRIORS[operator]
            draws[operator] = rng.betavariate(wins + sum(results), losses + len(results) - sum(results))
        return sorted(draws, key=draws.__getitem__, reverse=True)


def _resting(attempts: list[Trial], history: History) -> bool:
    """After each useless reply in a row, the meta-agent sits out BACKOFF times as many steps."""
    streak = len(list(takewhile(lambda trial: trial.status in ("rejected", "failed"), reversed(attempts))))
    return bool(streak) and len(history.trials) - attempts[-1].step <= BACKOFF**streak
