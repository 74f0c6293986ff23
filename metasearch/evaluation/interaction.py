"""An episode's environment, in the trusted process. A fault of its own stops the run, and is never a score."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from metasearch.errors import Paused
from metasearch.models.clock import WorkerThread
from metasearch.runtime.environment import Playthrough
from metasearch.tasks import Row, Task
from metasearch.tasks.scorers import MEND
from metasearch.tasks.user_code import reporting

T = TypeVar("T")

STEP_SECONDS = 600  # episodes may be waiting their turn at one engine


class Interaction:
    """The environment lives on one thread, since what it holds, such as a database connection, may be bound to that."""

    def __init__(self, task: Task, row: Row, thread: WorkerThread, closing: contextlib.ExitStack) -> None:
        make_environment = task.environment
        max_steps = task.max_steps
        assert make_environment and max_steps
        self._thread = thread
        self._hung = False
        example = task.examples[row.input]
        doing = f"setting up {row.input[:100]!r}"
        self._environment = self._guarded(doing, lambda: make_environment(example))
        closing.callback(self._close)
        self.play = self._guarded(doing, lambda: Playthrough(self._environment, max_steps, example.get("seed")))
        self.task = self.play.task(example["input"].strip())  # without its case number, which could give it away

    def act(self, action: str) -> str:
        return self._guarded(f"taking the action {action[:200]!r}", lambda: self.play.act(action))

    def _close(self) -> None:
        if not self._hung and hasattr(self._environment, "close"):
            self._guarded("closing", self._environment.close)

    def _guarded(self, doing: str, job: Callable[[], T]) -> T:
        def reported() -> T:
            with reporting(f"The environment failed while {doing}", MEND):
                try:
                    return job()
                except (ConnectionError, TimeoutError) as error:
                    raise Paused(f"the environment failed while {doing}: {error}") from None

        try:
            return self._thread.run_with_timeout(STEP_SECONDS, reported)
        except TimeoutError:
            self._hung = True
            raise Paused(f"the environment hung for {STEP_SECONDS} s while {doing}") from None


@contextlib.contextmanager
def open_interaction(task: Task, row: Row) -> Iterator[Interaction | None]:
    """Yields None for a task that has no environment."""
    if not task.environment:
        yield None
        return
    with contextlib.closing(WorkerThread()) as thread, contextlib.ExitStack() as closing:
        yield Interaction(task, row, thread, closing)
