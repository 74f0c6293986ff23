"""Strategies only propose. Budget, racing and the verdict belong to the loop."""

from collections.abc import Callable
from typing import NamedTuple

from metasearch.design import Design, DesignError
from metasearch.space import Space
from metasearch.strategies.adas import Adas
from metasearch.strategies.aflow import AFlow
from metasearch.strategies.agentsquare import AgentSquare
from metasearch.strategies.agentswift import AgentSwift
from metasearch.strategies.bootstrap import Bootstrap
from metasearch.strategies.dylan import DyLan
from metasearch.strategies.gepa import Gepa
from metasearch.strategies.gptswarm import GptSwarm
from metasearch.strategies.history import Exhausted, History, Proposal, Strategy
from metasearch.strategies.knapsack import Knapsack
from metasearch.strategies.mcts import Mcts
from metasearch.strategies.meta_agent import Declined, MetaAgent
from metasearch.strategies.options import Options
from metasearch.strategies.random_search import RandomSearch
from metasearch.strategies.self_edit import SelfEdit
from metasearch.strategies.symbolic import Symbolic
from metasearch.strategies.tpe import Tpe


class Entry(NamedTuple):
    build: Callable[[Space, MetaAgent, Options], Strategy]
    summary: str
    uses_meta: bool = True
    needs_code: bool = False  # its meta-model must write code, which the embedded one cannot
    learns: bool = False  # it has a value model, and so takes Options and a warm start
    acts: bool = True  # it can search in an environment
    waits: bool = False  # it needs each design's score before its next step, so one races at a time


def plain(strategy_class: Callable[[Space, MetaAgent], Strategy], summary: str, **traits: bool) -> Entry:
    """The entry for a strategy that takes no options. `waits` is true unless `traits` says otherwise."""
    traits.setdefault("waits", True)
    return Entry(lambda space, meta, _: strategy_class(space, meta), summary, **traits)


STRATEGIES = {
    "mcts": Entry(Mcts, "Tree search with a value model, code operators and a meta-agent.", learns=True),
    "random": Entry(lambda space, *_: RandomSearch(space), "Independent draws from the space.", uses_meta=False),
    "tpe": Entry(lambda space, *_: Tpe(space), "Optuna's TPE over the modules and their knobs.", uses_meta=False),
    "agentswift": Entry(
        AgentSwift, "Recombine, mutate and refine, each screened by a value model.", needs_code=True, learns=True
    ),
    "adas": plain(Adas, "A meta-agent reads the whole archive and invents.", needs_code=True, waits=False),
    "aflow": plain(AFlow, "Small edits to the best workflows, each knowing what was tried on it.", needs_code=True),
    "agentsquare": plain(AgentSquare, "Evolve each module, then recombine them with a predictor.", needs_code=True),
    "gepa": plain(Gepa, "Rewrite prompts by reflection, from the parents that are best on some row."),
    "bootstrap": plain(Bootstrap, "Demonstrations from successful runs, searched jointly with instructions."),
    "gptswarm": plain(GptSwarm, "REINFORCE on the edges of a graph of agents.", uses_meta=False),
    "dylan": plain(DyLan, "Keep the agents that their team rated highest.", uses_meta=False, acts=False),
    "symbolic": plain(Symbolic, "A loss and gradients in words update prompts and code, with rollback."),
    "knapsack": plain(Knapsack, "Test modules and tools on skills, and take those worth their cost."),
    "self_edit": plain(SelfEdit, "The best agent so far, run on the meta-model, edits its own code.", needs_code=True),
}
FORMER_NAMES = {"sica": "self_edit"}  # commands and stored runs may still use them

__all__ = ["STRATEGIES", "Declined", "Design", "DesignError", "Entry", "Exhausted", "History", "MetaAgent", "Options"]
__all__ += ["Proposal", "Space", "Strategy"]
