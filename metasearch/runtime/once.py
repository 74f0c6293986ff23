"""`ctx.once`: values that an episode works out one time, however many of its threads ask."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class OnceValues:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[str, Future[Any]] = {}
        self._needs: dict[str, list[str]] = defaultdict(list)  # the values that each one has asked for

    def get(self, name: str, compute: Callable[[], Any], needed_by: str | None) -> Any:
        """`needed_by` is the value that is being worked out by the code that asks, if any is."""
        with self._lock:
            if needed_by is not None:
                if loop := self._path(name, needed_by):
                    steps = " -> ".join(map(repr, [*loop, name]))
                    raise RuntimeError(f"ctx.once({name!r}) would wait for its own result: {steps}")
                self._needs[needed_by].append(name)
            is_first = name not in self._values
            value = self._values.setdefault(name, Future())
        if is_first:
            try:
                value.set_result(compute())
            except BaseException as error:
                value.set_exception(error)
        return value.result()

    def _path(self, start: str, end: str) -> list[str]:
        """The unfinished values by which `start` waits for `end`. It is empty if `start` does not."""
        if start == end:
            return [start]
        if start not in self._values or self._values[start].done():
            return []
        for needed in self._needs[start]:
            if rest := self._path(needed, end):
                return [start, *rest]
        return []
