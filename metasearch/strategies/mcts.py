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

# Each operator's Beta prior, as (successes, failures).
PRIORS = {"meta": (2, 1), "guidance": (1, 3), "swap": (1, 1), "knob": (1, 1), "crossover": (1, 2)}
BACKOFF = 3
WARM_UP = 6
COST_EXPONENT = 0.4  # an edit's expected gain is divided by its cost to this power
PARENTS = 4


def next_parent(history: History, model: ValueModel) -> Trial:
    return select(build_tree(history.scored, model.estimates))


class Mcts:
    def __init__(self, space: Space, meta: MetaAgent, options: Options) -> None:
        self._space = space
        self._meta = meta
        self._options = options

    def ask(self, history: History, rng: Random) -> Proposal | None:
        model = self.model(history)
        proposal = warm_up(self._space, history, rng, self._options.warmup_or(WARM_UP))
        proposal = proposal or self._expand(history, model, rng)
        return self.forecast(proposal, model) if proposal else None

    def model(self, history: History) -> ValueModel:
        return self._options.fit(self._space, history, self._meta)

    def parents(self, history: History, model: ValueModel) -> list[Trial]:
        """The designs worth editing, the most promising first."""
        tree = build_tree(history.scored, model.estimates)
        return list(islice(frontier(tree), PARENTS))

    def forecast(self, proposal: Proposal, model: ValueModel) -> Proposal:
        if proposal.design is None:
            return proposal
        prediction = model.screen([proposal.design])[0]
        return replace(proposal, predicted=prediction.score, doubt=prediction.uncertainty)

    def operator_weights(self, history: History, rng: Random) -> dict[str, float]:
        """A weight for each operator that may go next. The meta-agent has the first turn."""
        meta_operator = self._meta.operator
        attempts = history.by(meta_operator)
        if not attempts:
            return {meta_operator: 1}
        names = list(operators.OPERATORS)
        if not _is_backing_off(attempts, history):
            names.append(meta_operator)
        return bandit(names, history, rng)

    def _expand(self, history: History, model: ValueModel, rng: Random) -> Proposal | None:
        parents = self.parents(history, model)
        weights = self.operator_weights(history, rng)
        best_operator = max(weights, key=lambda operator: weights[operator])
        if best_operator in operators.OPERATORS:
            # If these parents have no edit left, every other design is tried in turn, the best first.
            best_first = sorted(history.scored, key=lambda trial: -model.estimates[trial.design_id].score)
            fallbacks = [[trial] for trial in best_first]
            for group in [parents, *fallbacks]:
                edits = self._shuffled_edits(group, history, rng)
                if child := _most_promising(edits, weights, history, model):
                    return child
        if self._meta.operator not in weights:
            return None
        return self._meta.propose(parents[0], history, rng)

    def _shuffled_edits(self, parents: list[Trial], history: History, rng: Random) -> list[Edit]:
        edits = []
        for operator, parent in product(operators.OPERATORS, parents):
            edits += operators.edits(operator, self._space, parent, history)
        rng.shuffle(edits)
        return edits


def bandit(names: list[str], history: History, rng: Random) -> dict[str, float]:
    """Thompson sampling, on how often each operator has made a leader."""
    draws = {}
    for operator in names:
        trials = history.by(operator)
        wins = sum(trial.status == "led" for trial in trials)
        losses = len(trials) - wins
        prior_wins, prior_losses = PRIORS[operator]
        draws[operator] = rng.betavariate(prior_wins + wins, prior_losses + losses)
    return draws


def _most_promising(
    edits: list[Edit], weights: dict[str, float], history: History, model: ValueModel
) -> Proposal | None:
    """The edit with the highest expected improvement for its cost, weighted by its operator.

    An edit that may exceed a ceiling comes last. The edits are first ranked by their factors alone. The best few
    are then written, and ranked again as whole designs.
    """
    allowed = [model.estimates[trial.design_id] for trial in history.scored if trial.status != "over"]
    over_ceiling = [model.estimates[trial.design_id] for trial in history.scored if trial.status == "over"]
    best_score = max((estimate.score for estimate in allowed), default=0)
    ceiling = min((estimate.cost for estimate in over_ceiling), default=math.inf)

    def promise(operator: str, prediction: Prediction) -> tuple[bool, float]:
        gain = prediction.expected_gain(best_score) * math.sqrt(weights[operator])
        return prediction.cost < ceiling, gain / prediction.cost**COST_EXPONENT

    predictions = model.predict([(edit.factors, edit.parents[0].source) for edit in edits])
    promises = [promise(edit.operator, prediction) for edit, prediction in zip(edits, predictions, strict=True)]
    order = sorted(range(len(edits)), key=lambda index: promises[index], reverse=True)
    proposals = (edits[index].proposal(history) for index in order)
    shortlist = list(islice(filter(None, proposals), model.shortlist))
    if not shortlist:
        return None
    if len(shortlist) == 1:
        return shortlist[0]
    predictions = model.screen([child.design for child in shortlist if child.design])
    promises = [promise(child.operator, prediction) for child, prediction in zip(shortlist, predictions, strict=True)]
    return shortlist[promises.index(max(promises))]


def _is_backing_off(attempts: list[Trial], history: History) -> bool:
    """After n useless replies in a row, the meta-agent sits out BACKOFF ** n steps."""
    streak = list(takewhile(lambda trial: trial.status in ("rejected", "failed"), reversed(attempts)))
    if not streak:
        return False
    steps_since = len(history.trials) - attempts[-1].step
    backoff: int = BACKOFF ** len(streak)
    return steps_since <= backoff
