"""The default strategy: the tree picks parents, a bandit weighs the operators, the value model picks a child."""

import math
from dataclasses import replace
from itertools import islice, product, takewhile
from random import Random

from metasearch.space import Space
from metasearch.store import Trial
from metasearch.strategies import operators
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.operators import Edit
from metasearch.strategies.options import Options
from metasearch.strategies.tree import build_tree, frontier, select
from metasearch.strategies.value_model import Prediction, ValueModel
from metasearch.strategies.warmup import warm_up

# Imagined (successes, failures) with which each operator starts.
PRIORS = {"meta": (2, 1), "guidance": (1, 3), "swap": (1, 1), "knob": (1, 1), "crossover": (1, 2)}
BACKOFF = 3
WARM_UP = 6
THRIFT = 0.4  # the power of its cost by which an edit's promise is divided
PARENTS = 4


def next_parent(history: History, model: ValueModel) -> Trial:
    return select(build_tree(history.scored, model.estimates))


class Mcts:
    def __init__(self, space: Space, meta: MetaAgent, options: Options) -> None:
        self._space, self._meta, self._options = space, meta, options

    def ask(self, history: History, rng: Random) -> Proposal | None:
        model = self.model(history)
        proposal = warm_up(self._space, history, rng, self._options.warmup_or(WARM_UP))
        proposal = proposal or self._expand(history, model, rng)
        return proposal and self.forecast(proposal, model)

    def model(self, history: History) -> ValueModel:
        return self._options.fit(self._space, history, self._meta)

    def parents(self, history: History, model: ValueModel) -> list[Trial]:
        """The designs worth editing, the most promising first."""
        return list(islice(frontier(build_tree(history.scored, model.estimates)), PARENTS))

    def forecast(self, proposal: Proposal, model: ValueModel) -> Proposal:
        if proposal.design is None:
            return proposal
        prediction = model.screen([proposal.design])[0]
        return replace(proposal, predicted=prediction.score, doubt=prediction.uncertainty)

    def odds(self, history: History, rng: Random) -> dict[str, float]:
        """A weight for each operator that may go next. The meta-agent has the first turn."""
        meta = self._meta.operator
        if not (attempts := [trial for trial in history.trials if trial.operator == meta]):
            return {meta: 1}
        return bandit([*operators.OPERATORS, *([] if _resting(attempts, history) else [meta])], history, rng)

    def _expand(self, history: History, model: ValueModel, rng: Random) -> Proposal | None:
        chosen, odds = self.parents(history, model), self.odds(history, rng)
        if max(odds, key=odds.__getitem__) in operators.OPERATORS:
            # Any other design stands in if the chosen ones have no edit left.
            others = sorted(history.scored, key=lambda trial: -model.estimates[trial.design_id].score)
            for parents in [chosen, *([trial] for trial in others)]:
                pairs = product(operators.OPERATORS, parents)
                edits = [edit for name, parent in pairs for edit in operators.edits(name, self._space, parent, history)]
                rng.shuffle(edits)
                if child := _most_promising(edits, odds, history, model):
                    return child
        return self._meta.propose(chosen[0], history, rng) if self._meta.operator in odds else None


def bandit(names: list[str], history: History, rng: Random) -> dict[str, float]:
    """Thompson sampling, on how often each operator has made a leader."""
    draws = {}
    for operator in names:
        results = [trial.status == "led" for trial in history.trials if trial.operator == operator]
        wins, losses = PRIORS[operator]
        draws[operator] = rng.betavariate(wins + sum(results), losses + len(results) - sum(results))
    return draws


def _most_promising(edits: list[Edit], odds: dict[str, float], history: History, model: ValueModel) -> Proposal | None:
    """By expected improvement for the cost, and the operator's odds. Any that may pass a ceiling comes last.

    The edits are ranked by their factors. The first few are then written, and judged as they stand.
    """
    allowed = [model.estimates[trial.design_id] for trial in history.scored if trial.status != "over"]
    ceiling = min((model.estimates[t.design_id].cost for t in history.scored if t.status == "over"), default=math.inf)
    best = max((estimate.score for estimate in allowed), default=0)

    def ranked(made_by: list[str], predictions: list[Prediction]) -> list[int]:
        promise = [
            (each.cost < ceiling, each.expected_gain(best) * math.sqrt(odds[operator]) / each.cost**THRIFT)
            for operator, each in zip(made_by, predictions, strict=True)
        ]
        return sorted(range(len(promise)), key=promise.__getitem__, reverse=True)

    order = ranked([e.operator for e in edits], model.predict([(e.factors, e.parents[0].source) for e in edits]))
    children = list(islice(filter(None, (edits[each].proposal(history) for each in order)), model.shortlist))
    if len(children) < 2:
        return next(iter(children), None)
    return children[ranked([c.operator for c in children], model.screen([c.design for c in children if c.design]))[0]]


def _resting(attempts: list[Trial], history: History) -> bool:
    """After each useless reply in a row, the meta-agent sits out BACKOFF times as many steps."""
    streak = len(list(takewhile(lambda trial: trial.status in ("rejected", "failed"), reversed(attempts))))
    return bool(streak) and len(history.trials) - attempts[-1].step <= BACKOFF**streak
