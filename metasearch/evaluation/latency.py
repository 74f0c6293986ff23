"""How long an episode would take in use: no call cached, and none waiting for its turn."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

TimedCall = tuple[Sequence[int], float]  # a call's order, and the seconds that its model took


def longest_path(calls: Sequence[TimedCall]) -> float:
    """An order is a step, then a branch of `ctx.map` and a step within it, and so on. Branches run side by side."""
    steps: dict[int, dict[int, list[TimedCall]]] = defaultdict(lambda: defaultdict(list))
    for order, seconds in calls:
        if len(order) > 2 and order[0]:  # step 0 holds `ctx.once`, which is taken to run before all else
            steps[order[0]][order[1]].append((order[2:], seconds))
    alone = sum(seconds for order, seconds in calls if len(order) <= 2 or not order[0])
    return alone + sum(max(map(longest_path, branches.values())) for branches in steps.values())


class DesignStopwatch:
    """A stopwatch that stands still while any model call is out."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._counted = 0.0
        self._since = time.monotonic()

    @property
    def seconds(self) -> float:
        if self._calls:
            return self._counted
        return self._counted + time.monotonic() - self._since

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self._change(1)
        try:
            yield
        finally:
            self._change(-1)

    def _change(self, calls: int) -> None:
        with self._lock:
            self._counted = self.seconds
            self._since = time.monotonic()
            self._calls += calls
