"""Strategies only propose. Budget, racing and the verdict belong to the loop."""

from collections.abc import Callable

from metasearch.space import Space
from metasearch.strategies.history import History, Proposal, Strategy
from metasearch.strategies.mcts import Mcts
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.random_search import RandomSearch

STRATEGIES: dict[str, Callable[[Space, MetaAgent], Strategy]] = {
    "mcts": Mcts,
    "random": lambda space, _: RandomSearch(space),
}

__all__ = ["STRATEGIES", "History", "MetaAgent", "Proposal", "Strategy"]
