"""Measure and bound the time that jobs take."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


def within(seconds: float, job: Callable[[], T]) -> T:
    """`job()`, or `TimeoutError` if it takes too long. It is then abandoned, since a thread cannot be stopped."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(job())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TimeoutError(f"no whole reply came within {seconds:.0f} s")
    return outcome.result()


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """Hold this thread, and those it starts, to one core. Linux only.

    Python runs one thread at a time anyway, and dozens that wake each other across cores waste a fifth of that time.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(cores)[os.getpid() % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


class SharedClock:
    """Divides wall time among overlapping jobs, so that their shares add up to the time that they took together."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._share = 0.0  # of a job that had been running from the start
        self._read_at = time.monotonic()

    @contextlib.contextmanager
    def job(self) -> Iterator[Callable[[], float]]:
        """Yields a function that gives this job's share so far."""
        start = self._advance(1)
        try:
            yield lambda: self._advance(0) - start
        finally:
            self._advance(-1)

    def _advance(self, change: int) -> float:
        with self._lock:
            now = time.monotonic()
            self._share += (now - self._read_at) / max(self._jobs, 1)
            self._read_at = now
            self._jobs += change
            return self._share
