"""The coordinator's side of the links. It hands out episodes, and puts every model call through the one gateway."""

import contextlib
import pickle
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from distributed import Client, Queue

from metasearch.cluster.kit import JUDGE, Kit, version
from metasearch.cluster.link import BYE
from metasearch.errors import InputError, Paused, Stop
from metasearch.evaluation.shifts import Shift
from metasearch.evaluation.stage import Played, Stage
from metasearch.models.gateway import RequestRefused
from metasearch.runtime.recall import Memory

WAITING_CALLS = 4096  # each has a thread, most of which wait for the gateway
CLERKS = 8  # for the other messages, which must not queue behind those


class Switchboard:
    def __init__(self, client: Client, stage: Stage, kit: Kit, notify: Callable[[str], None]) -> None:
        self.channel = f"metasearch-{uuid.uuid4().hex}"
        self.unfit: dict[str, str] = {}  # why, by a worker's address
        self.heard = time.monotonic()
        self.lost = ""  # why the scheduler is out of reach, once it is
        self.changed = threading.Event()
        self._client, self._stage, self._kit, self._notify = client, stage, kit, notify
        self._endpoints = {**stage.cast.roles, JUDGE: stage.cast.judge}
        self._shifts: dict[int, Shift] = {}
        self._memory, self._edition = Memory([]), 0
        self._calls, self._clerks = ThreadPoolExecutor(WAITING_CALLS), ThreadPoolExecutor(CLERKS)
        self._inbox, self._outboxes = Queue(self.channel, client), dict[str, Queue]()
        threading.Thread(target=self._listen, daemon=True).start()

    def open(self, shift: Shift, memory: Memory) -> int:
        """Returns the shift's number. What still comes for earlier ones is ignored."""
        self._edition += memory is not self._memory
        self._memory, self._shifts = memory, {max(self._shifts, default=0) + 1: shift}
        self.heard = time.monotonic()
        return max(self._shifts)

    def close(self) -> None:
        """Calls in flight end first, since they are paid for."""
        self._calls.shutdown(cancel_futures=True)
        self._clerks.shutdown(wait=not self.lost, cancel_futures=True)
        for queue in [] if self.lost else [*self._outboxes.values(), self._inbox]:
            with contextlib.suppress(Exception):
                queue.put(BYE)
                queue.close()

    def _listen(self) -> None:
        try:
            for message in iter(self._inbox.get, BYE):
                sender, number, kind, arguments = pickle.loads(message)
                self.heard = time.monotonic()
                pool = self._calls if kind in ("complete", "similarity") else self._clerks
                with contextlib.suppress(RuntimeError):  # it has been shut down
                    pool.submit(self._answer, sender, number, kind, arguments)
        except Exception as error:
            self.lost = type(error).__name__
            self.changed.set()

    def _answer(self, sender: str, number: int, kind: str, arguments: tuple[Any, ...]) -> None:
        line, stop = self._stage.line, None
        try:
            value = getattr(self, f"_on_{kind}")(*arguments)
        except (Stop, InputError, RequestRefused) as error:
            value = error
        except Exception as error:  # it may not survive pickling
            value = Paused(f"a worker's request failed: {error!r}")
        try:
            line.check()
        except Stop as reason:
            stop = reason
        with contextlib.suppress(OSError):  # the listener finds that out too
            if sender not in self._outboxes:
                self._outboxes[sender] = Queue(sender, self._client)
            self._outboxes[sender].put(pickle.dumps((number, value, stop, line.call_timeout())))

    def _on_hello(self, worker: str, theirs: str) -> Kit | None:
        if theirs == version():
            return self._kit
        self._on_unfit(worker, f"It has {theirs}, and this is {version()}. Install the same there.")
        return None

    def _on_unfit(self, worker: str, why: str) -> None:
        self.unfit[worker] = why
        self._on_notice(worker, f"It is left out. {why}")

    def _on_notice(self, worker: str, note: str) -> None:
        self._notify(f"The worker at {worker}: {note}")

    def _on_ping(self) -> None:
        pass

    def _on_memory(self) -> list[Any]:
        return list(self._memory.examples)

    def _on_begin(self, shift: int, index: int) -> tuple[Any, int] | None:
        job = self._shifts[shift].begin(index) if shift in self._shifts else None
        self.changed.set()
        return job and (job, self._edition)

    def _on_end(self, shift: int, index: int, outcome: Played | Exception) -> None:
        if shift in self._shifts:
            self._shifts[shift].end(index, outcome)
        self.changed.set()

    def _on_complete(self, role: str, request: dict[str, Any], position: str, purpose: str) -> Any:
        endpoint = self._endpoints[role]
        assert endpoint
        return self._stage.line.complete(endpoint, request, position, purpose)

    def _on_similarity(self, query: str) -> Any:
        assert self._stage.cast.similarity
        return self._stage.cast.similarity(query)
