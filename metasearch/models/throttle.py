"""How many calls may be in flight at one endpoint. It halves at a rate limit, and grows back as calls succeed."""

import contextlib
import threading
from collections.abc import Iterator


class Throttle:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._allowed = float(limit)
        self._in_flight = 0
        self._generation = 0  # how many times the limit has been halved
        self._changed = threading.Condition()
        self.successes = 0
        self.lost = 0  # calls since the last success that may have been billed for nothing

    @property
    def allowed(self) -> int:
        return int(self._allowed)

    @contextlib.contextmanager
    def slot(self) -> Iterator[int]:
        """Yields the generation that the call is sent in, for `slow_down`."""
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight < self.allowed)
            self._in_flight += 1
            generation = self._generation
        try:
            yield generation
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def slow_down(self, generation: int) -> None:
        """Calls that were sent before the last cut say nothing of the rate since."""
        with self._changed:
            if generation == self._generation:
                self._allowed = max(1.0, self._allowed / 2)
                self._generation += 1

    def succeeded(self) -> None:
        with self._changed:
            self._allowed = min(self._limit, self._allowed + 1 / self._allowed)
            self.successes += 1
            self.lost = 0
