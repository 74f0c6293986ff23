"""Tell a tool that is down from a design whose arguments make it hang."""

import threading
from collections import defaultdict

from metasearch.errors import Paused


class ToolMonitor:
    """A timeout is its design's fault, until a second design meets one and the tool has answered nothing between."""

    def __init__(self, single_design: bool) -> None:
        """With a `single_design` no second one will come, so a tool that has never answered is taken to be down."""
        self._single_design = single_design
        self._lock = threading.Lock()
        self._answered: set[str] = set()
        self._kept_waiting: dict[str, set[str]] = defaultdict(set)  # the designs, since each tool's last answer

    def answered(self, tool: str) -> None:
        with self._lock:
            self._answered.add(tool)
            self._kept_waiting[tool].clear()

    def timed_out(self, tool: str, design: str, seconds: float) -> None:
        """Pauses the run if the tool seems to be down."""
        with self._lock:
            self._kept_waiting[tool].add(design)
            if len(self._kept_waiting[tool]) > 1 or (self._single_design and tool not in self._answered):
                raise Paused(f"the tool {tool} does not answer within {seconds:.0f} s")
