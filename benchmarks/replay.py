"""Run the product's search with a world's outcomes in place of episodes. Nothing is called or stored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from benchmarks.rivals import KINDS
from benchmarks.worlds import World
from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation.evaluator import Evaluator
from metasearch.loop.observer import Observer
from metasearch.loop.search import Search
from metasearch.loop.session import Session, new_run
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Usage
from metasearch.models.embedded import unstarted_endpoint
from metasearch.models.endpoint import ModelOptions
from metasearch.models.roles import Roles
from metasearch.store import Episode
from metasearch.tasks import Row, TaskOptions, read_task

OPTIONS = TaskOptions("orders")  # a search wants a task, though no row of it is read
TASK = read_task(OPTIONS)


class Nothing:
    """Stands for the archive, the sandbox and the gateway."""

    def __getattr__(self, name: str) -> Any:
        return lambda *_: []


@dataclass(slots=True)
class Outcome:
    """As much of an episode as a search reads."""

    design_id: str
    split: str
    position: int
    score: float
    tokens: float
    usd: float = 0
    seconds: float = 0
    judge_usd: float = 0
    judge_tokens: float = 0
    latency: float = 0
    failed: bool = False
    status: str = "ok"
    answer: str = "answer"
    measures: tuple[()] = ()


class Replayed(Evaluator):
    world: World

    def score(self, wanted: Sequence[tuple[Design, int]], split: str) -> None:
        for design, position in wanted:
            if (design.id, split, position) not in self._episodes:
                score, tokens = self.outcome(design, split, position)
                if tokens > self.budget.left.tokens:
                    raise LimitReached("token")
                self.budget.charge(Usage(tokens=tokens))
                self._keep(cast(Episode, Outcome(design.id, split, position, score, tokens)))

    def outcome(self, design: Design, split: str, position: int) -> tuple[float, float]:
        return self.world.outcomes(self.world.place(design))[position]


def open_search(world: World, settings: Settings, kind: type[Replayed] = Replayed, test_rows: int = 0) -> Search:
    """With no test rows, the limits go to the search alone."""
    row, nothing = Row("", "", "solved"), cast(Any, Nothing())
    rows = {"train": [row], "validation": [row] * world.rows, "test": [row] * test_rows}
    run, budget = new_run("search", settings, TASK, rows), Budget(settings.limits, time.monotonic())
    endpoint = unstarted_endpoint(ModelOptions())
    roles = Roles(endpoint, {})
    evaluator = kind(TASK, rows, run, nothing, nothing, nothing, roles, None, budget, nothing, nothing.progress)
    evaluator.world = world
    search = Search(Session(evaluator, endpoint), world.space, settings, Observer())
    if rival := KINDS.get(settings.strategy):  # the product's own list of strategies is left as it is
        search._strategy = rival(world.space, search.meta, settings.options)
    return search
