"""A worker's side of a run. It proves its version and its sandbox before it takes an episode."""

import contextlib
import threading
import time
from collections.abc import Iterator

from distributed import get_worker

from metasearch.cluster.kit import JUDGE, Kit, unpacked, version
from metasearch.cluster.link import PING_SECONDS, Link
from metasearch.errors import InputError, Paused, Stop
from metasearch.evaluation.shifts import attempt
from metasearch.evaluation.stage import Cast, Stage, open_sandboxes
from metasearch.runtime.recall import Memory

IDLE_SECONDS = 60  # after which a run is forgotten, since a killed one never says goodbye

_JOINING = threading.Lock()
_POSTS: dict[str, "Post"] = {}


def episode(channel: str, shift: int, index: int) -> None:
    """The whole of a Dask task. What it works on comes over the link, so no task graph holds anything of the user's."""
    with _JOINING:
        if channel not in _POSTS or _POSTS[channel].link.closed.is_set():
            _POSTS[channel] = Post(channel)
        post = _POSTS[channel]
    with contextlib.suppress(Paused), post.busy():
        post.perform(shift, index)


class Post:
    """All that one run holds on this worker."""

    def __init__(self, channel: str) -> None:
        self._worker = worker = get_worker()
        self.link, self._address, self._channel = Link(worker, channel), worker.address, channel
        self._open, self._lock = contextlib.ExitStack(), threading.Lock()
        self._stage: Stage | None = None
        self._memories: dict[int, Memory] = {}
        self._tried, self._since = False, time.monotonic()
        self._episodes: set[str] = set()  # the keys of their tasks
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        if not self._episodes:
            self._since = time.monotonic()
        self._episodes.add(key := self._worker.get_current_task())
        try:
            yield
        finally:
            self._episodes.discard(key)
            if not self._episodes:
                self._since = time.monotonic()

    def perform(self, shift: int, index: int) -> None:
        with self._lock:
            if not self._tried:
                self._tried, self._stage = True, self._proven()
        if self._stage and (found := self.link.ask("begin", shift, index)):
            job, edition = found
            with self._lock:
                if edition not in self._memories:
                    self._memories = {edition: Memory(self.link.ask("memory"))}
                memory = self._memories[edition]
            outcome = attempt(self._stage, job, memory)
            if isinstance(outcome, Exception) and not isinstance(outcome, Stop | InputError):
                outcome = Paused(f"the worker at {self._address} failed: {outcome!r}")
            self.link.ask("end", shift, index, outcome)

    def _proven(self) -> Stage | None:
        kit: Kit | None = self.link.ask("hello", self._address, version())
        if kit is None:
            return None
        try:
            task = self._open.enter_context(unpacked(kit))
            opening = open_sandboxes(
                task, kit.allow_unconfined, lambda note: self.link.ask("notice", self._address, note)
            )
            sandboxes = self._open.enter_context(opening)
        except (InputError, Paused, OSError) as error:
            self.link.ask("unfit", self._address, str(error))
            return None
        roles = {role: endpoint for role, endpoint in kit.endpoints.items() if role != JUDGE}
        cast = Cast(roles, kit.endpoints.get(JUDGE), self.link.similarity if kit.embeds else None)
        return Stage(task, sandboxes, self.link, cast)

    def _watch(self) -> None:
        while not self.link.closed.wait(PING_SECONDS / 2):
            tasks = [self._worker.state.tasks.get(key) for key in self._episodes.copy()]
            if tasks and all(task and task.state == "cancelled" for task in tasks):  # as when the search is killed
                break
            if tasks:
                self.link.keep_alive(self._since)
            elif time.monotonic() - self._since > IDLE_SECONDS:
                break
        self.link.close()
        while self._episodes:
            time.sleep(0.1)
        self._open.close()
        with _JOINING:
            if _POSTS.get(self._channel) is self:
                del _POSTS[self._channel]
