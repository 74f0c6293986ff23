"""Tell a tool that is down from a design whose arguments make it hang."""

import threading
from collections import Counter, defaultdict
from typing import NamedTuple

from metasearch.errors import Paused


class Caller(NamedTuple):
    """The episode that calls a tool."""

    design: str
    row: str
    trusted: bool  # its score is final, and its design has made no tool time out during the search


class ToolMonitor:
    """A tool is down if, with no answer between, it times out for two designs, or on two rows of a trusted one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers = Counter[str]()
        self._kept_waiting: dict[str, set[Caller]] = defaultdict(set)  # since each tool's last answer

    def answers(self, tool: str) -> int:
        return self._answers[tool]

    def answered(self, tool: str) -> None:
        with self._lock:
            self._answers[tool] += 1
            self._kept_waiting[tool].clear()

    def timed_out(self, tool: str, caller: Caller, answers_at_start: int) -> None:
        """A call during which the tool answered others is no sign of an outage."""
        with self._lock:
            if self._answers[tool] == answers_at_start:
                self._kept_waiting[tool].add(caller if caller.trusted else caller._replace(row=""))

    def check(self, tool: str, seconds: float) -> None:
        """Pauses the run if the tool seems to be down. If it has never answered, one trusted caller shows that."""
        with self._lock:
            waiting = self._kept_waiting[tool]
            never_answered = not self._answers[tool] and any(caller.trusted for caller in waiting)
            if len(waiting) > 1 or never_answered:
                raise Paused(f"the tool {tool} does not answer within {seconds:.0f} s")
