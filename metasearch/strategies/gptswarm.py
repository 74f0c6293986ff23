"""GPTSwarm's edge optimisation (arXiv 2402.16823). docs/strategies.md lists the differences."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import permutations
from random import Random
from statistics import fmean

from metasearch.design import Design
from metasearch.space import Space
from metasearch.space.loading import library
from metasearch.space.space import assigned, constant
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent

BATCH, BATCHES = 4, 3  # graphs for each update, and updates for each proposal
RATE, MOMENTUM, SQUARES, BASELINE_DECAY = 0.1, 0.9, 0.999, 0.9

Edge = tuple[int, int]  # from an agent to another, or to the output, which comes after the last


@dataclass
class Policy:
    """A logit for each possible edge, with Adam's moments."""

    logits: list[float]
    first: list[float] = field(default_factory=list)
    second: list[float] = field(default_factory=list)
    baseline: float | None = None
    updates: int = 0

    @property
    def odds(self) -> list[float]:
        return [1 / (1 + math.exp(-logit)) for logit in self.logits]

    def sample(self, edges: Sequence[Edge], rng: Random) -> tuple[list[Edge], list[float]]:
        """A graph, and the gradient of its log probability. An edge that would close a cycle is not drawn."""
        graph, gradient = list[Edge](), []
        for edge, chance in zip(edges, self.odds, strict=True):
            free = not closes_cycle(graph, edge)
            included = free and rng.random() < chance
            graph += [edge] * included
            gradient.append((included - chance) * free)
        return graph, gradient

    def update(self, gradients: Sequence[list[float]], scores: Sequence[float]) -> None:
        baseline = fmean(scores) if self.baseline is None else self.baseline
        self.baseline, self.updates = BASELINE_DECAY * baseline + (1 - BASELINE_DECAY) * fmean(scores), self.updates + 1
        self.first, self.second = (each or [0.0] * len(self.logits) for each in (self.first, self.second))
        for edge in range(len(self.logits)):
            slope = fmean((score - baseline) * each[edge] for each, score in zip(gradients, scores, strict=True))
            self.first[edge] += (1 - MOMENTUM) * (slope - self.first[edge])
            self.second[edge] += (1 - SQUARES) * (slope**2 - self.second[edge])
            size = math.sqrt(self.second[edge] / (1 - SQUARES**self.updates))
            self.logits[edge] += RATE * self.first[edge] / (1 - MOMENTUM**self.updates) / (size + 1e-8)

    def likeliest(self, edges: Sequence[Edge], output: int) -> list[Edge]:
        """The edges that are more likely than not, and at least one to the output."""
        graph, ranked = list[Edge](), sorted(zip(self.logits, edges, strict=True), reverse=True)
        for logit, edge in ranked:
            graph += [edge] * (logit > 0 and not closes_cycle(graph, edge))
        return [*graph, next(edge for _, edge in ranked if edge[1] == output)]


def closes_cycle(graph: Sequence[Edge], edge: Edge) -> bool:
    return edge[1] in upstream(graph, edge[0])


def upstream(graph: Sequence[Edge], node: int) -> set[int]:
    """`node` and all that leads to it."""
    return {node}.union(*(upstream(graph, source) for source, target in graph if target == node))


class GptSwarm:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space, self._evaluator, self._swarm = space, meta.evaluator, library("swarm")
        self._output = len(constant(self._swarm, "AGENTS", ()))
        self.edges = [*permutations(range(self._output), 2), *((agent, self._output) for agent in range(self._output))]

    def ask(self, history: History, rng: Random) -> Proposal:
        policy, swarm = Policy(**history.noted("policy", {"logits": [0.0] * len(self.edges)})), self._on(history)
        policy = Policy(**asdict(policy))  # the notes are not ours to change
        for _ in range(BATCHES):
            graphs, gradients = zip(*(policy.sample(self.edges, rng) for _ in range(BATCH)), strict=True)
            jobs = [(self._wired(swarm, graph), policy.updates * BATCH + n) for n, graph in enumerate(graphs)]
            policy.update(gradients, [episode.score for episode in self._evaluator.on_training(jobs)])
        design = self._wired(swarm, policy.likeliest(self.edges, self._output))
        repeats, edges = design.id in history.seen, constant(design.source, "EDGES", [])
        why = f"after {policy.updates} updates the likeliest graph is {'unchanged' if repeats else edges}"
        parents, notes = (str(history.base(self._space).design_id),), {"policy": asdict(policy)}
        return Proposal(None if repeats else design, "gptswarm", parents, why, notes=notes, declined=repeats)

    def _on(self, history: History) -> Design:
        return self._space.edit(Design(history.base(self._space).source), self._swarm)

    def _wired(self, swarm: Design, graph: Iterable[Edge]) -> Design:
        """Edges that do not lead to the output are left out, since they change nothing."""
        edges = sorted(set(graph))
        return assigned(swarm, "EDGES", [edge for edge in edges if edge[1] in upstream(edges, self._output)])
