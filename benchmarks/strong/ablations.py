"""The default strategy, each time without one of its parts."""

from collections.abc import Sequence
from random import Random

from metasearch.store import Trial
from metasearch.strategies import History, Proposal
from metasearch.strategies.agentswift import selection_probabilities, uncertainty
from metasearch.strategies.gain_model import GainModel
from metasearch.strategies.mcts import PARENTS, Mcts, Model
from metasearch.strategies.value_model import Child, Prediction


class AlwaysTheBest(Mcts):
    """No tree: the parent is the design with the highest estimate."""

    def parents(self, history: History, model: Model) -> list[Trial]:
        return [max(history.eligible, key=lambda trial: model.estimates[trial.design_id].score)]


class DrawnParents(Mcts):
    """No tree: the parents are drawn from all designs, by AgentSwift's soft mixed selection."""

    def parents(self, history: History, model: Model) -> list[Trial]:
        pool = history.eligible
        odds = selection_probabilities([trial.score or 0 for trial in pool], list(map(uncertainty, pool)))
        return Random(repr([trial.source for trial in history.trials])).choices(pool, odds, k=PARENTS)


class _Blind(GainModel):
    def predict_children(self, children: Sequence[Child]) -> list[Prediction]:
        return [Prediction(self.estimates[child.parent.design_id].score, 0.02, 1) for child in children]


class NoValueModel(Mcts):
    """Every edit is expected to leave its parent's score and cost as they are, so one is drawn at random."""

    def model(self, history: History) -> Model:
        return _Blind(self._space, history.scored, history.instructions)

    def forecast(self, proposal: Proposal, model: Model, history: History) -> Proposal:
        return proposal
