"""A batch of episodes, and who runs it: this process's threads, or a cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from joblib import Parallel, delayed

from metasearch.evaluation.stage import Played, Stage
from metasearch.models.budget import Budget
from metasearch.models.clock import SharedClock, on_one_core
from metasearch.runtime.recall import Memory
from metasearch.sandbox.launch import ForkServer
from metasearch.tasks import Row

CROWD = 32  # episodes at once


class Shift:
    """An episode may begin more than once, as when its worker is lost. It is kept once. Safe from many threads."""

    def __init__(
        self, jobs: Sequence[tuple[str, Row]], clock: SharedClock, budget: Budget, keep: Callable[[int, Played], None]
    ) -> None:
        """A job is a design's source and a row."""
        self.waiting = set(range(len(jobs)))  # those that have not ended
        self.errors: list[Exception] = []  # after one, no further episode begins
        self._jobs, self._clock, self._budget, self._keep = jobs, clock, budget, keep
        self._running: dict[int, tuple[contextlib.ExitStack, Callable[[], float]]] = {}
        self._lock, self._keeping = threading.Lock(), set[int]()

    @property
    def is_over(self) -> bool:
        with self._lock:
            return not (self._running or self._keeping) and bool(self.errors or not self.waiting)

    def begin(self, index: int) -> tuple[str, Row] | None:
        """The job, unless it is no longer wanted."""
        with self._lock:
            self._running.pop(index, (contextlib.ExitStack(),))[0].close()
            if self.errors or index not in self.waiting or index in self._keeping:
                return None
            try:
                self._budget.check()
            except Exception as error:
                self.errors.append(error)
                return None
            timing = contextlib.ExitStack()
            self._running[index] = timing, timing.enter_context(self._clock.job())
            return self._jobs[index]

    def end(self, index: int, outcome: Played | Exception) -> None:
        with self._lock:
            if index not in self._running:
                return
            timing, seconds = self._running.pop(index)
            self._keeping.add(index)
        try:
            with timing:
                if isinstance(outcome, Exception):
                    raise outcome
                outcome["seconds"] += seconds()
            self._keep(index, outcome)
        except Exception as error:
            self.errors.append(error)
        with self._lock:
            self.waiting.discard(index)
            self._keeping.discard(index)

    def abandon(self, error: Exception) -> None:
        """Give up the episodes that are under way."""
        self.errors.append(error)
        for index in list(self._running):
            self.end(index, error)


class Crew(Protocol):
    def work(self, shift: Shift, memory: Memory) -> Iterator[object]:
        """Run the shift until it is over, yielding as it goes."""


def attempt(stage: Stage, job: tuple[str, Row], memory: Memory) -> Played | Exception:
    """An error is handed back and not raised: joblib would not wait for the other episodes."""
    try:
        return stage.perform(*job, memory)
    except Exception as error:
        return error


@dataclass(frozen=True)
class Threads:
    stage: Stage
    count: int

    def work(self, shift: Shift, memory: Memory) -> Iterator[object]:
        def run(index: int) -> None:
            if job := shift.begin(index):
                shift.end(index, attempt(self.stage, job, memory))

        task = self.stage.task
        pool = Parallel(n_jobs=self.count, backend="threading", batch_size=1, return_as="generator_unordered")
        # The user's own code, and an unconfined design, would be held to that core too.
        crowded = self.count >= CROWD and not any([task.tools.descriptions, task.scorer, task.environment])
        confined = isinstance(self.stage.sandbox.launcher, ForkServer)
        with on_one_core() if crowded and confined else contextlib.nullcontext():
            yield from pool(delayed(run)(index) for index in sorted(shift.waiting))
