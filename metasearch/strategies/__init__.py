"""Strategies only propose. Budget, racing and the verdict belong to the loop."""

from collections.abc import Callable
from typing import NamedTuple

from metasearch.space import Space
from metasearch.strategies.adas import Adas
from metasearch.strategies.agentswift import AgentSwift
from metasearch.strategies.history import History, Proposal, Strategy
from metasearch.strategies.mcts import Mcts
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.options import Options
from metasearch.strategies.random_search import RandomSearch


class Entry(NamedTuple):
    build: Callable[[Space, MetaAgent, Options], Strategy]
    summary: str
    uses_meta: bool = True
    needs_code: bool = False  # from its meta-model, which the embedded one cannot write
    learns: bool = False  # it has a value model, and so takes Options and a warm start


STRATEGIES = {
    "mcts": Entry(Mcts, "Tree search with a value model, code operators and a meta-agent.", learns=True),
    "random": Entry(lambda space, *_: RandomSearch(space), "Independent draws from the space.", uses_meta=False),
    "agentswift": Entry(
        AgentSwift, "Recombine, mutate and refine, each screened by a value model.", needs_code=True, learns=True
    ),
    "adas": Entry(
        lambda space, meta, _: Adas(space, meta), "A meta-agent reads the whole archive and invents.", needs_code=True
    ),
}

__all__ = ["STRATEGIES", "History", "MetaAgent", "Options", "Proposal", "Strategy"]
