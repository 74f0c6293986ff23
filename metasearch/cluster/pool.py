"""Hand a queue's episodes to the cluster, and notice when the cluster has stopped working."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice
from typing import Any

from distributed import Client, as_completed

from metasearch.cluster import worker
from metasearch.cluster.coordinator import Coordinator
from metasearch.errors import InputError, Paused, Stop
from metasearch.evaluation.pool import EpisodeQueue
from metasearch.models.gateway import GatewayClient
from metasearch.runtime.recall import Memory

SILENT_SECONDS = 30.0  # after which the episodes that are left are submitted again
SILENT_ROUNDS = 3
AFTER_STOP_SECONDS = 6.0  # a busy worker pings more often than this
SUBMITTED_AHEAD = 256  # the fewest tasks that are submitted at once, so that a worker that joins finds some


class ClusterPool:
    """Dask runs a lost worker's tasks again by itself. Further rounds are for those dropped or turned away."""

    def __init__(self, client: Client, coordinator: Coordinator, gateway: GatewayClient) -> None:
        self._client = client
        self._coordinator = coordinator
        self._gateway = gateway

    def run(self, queue: EpisodeQueue, memory: Memory) -> Iterator[object]:
        coordinator = self._coordinator
        queue_number = coordinator.serve(queue, memory)
        current_round: Future[None] | None = None
        silent_rounds = 0
        while not queue.is_over:
            coordinator.changed.clear()
            waiting_before = len(queue.waiting)
            silence = time.monotonic() - coordinator.last_heard
            if silence > SILENT_SECONDS:
                silent_rounds += 1
                current_round = None
                coordinator.last_heard = time.monotonic()
            try:
                self._check_scheduler()
                self._check_limits(queue, silence)
                self._check_progress(current_round, silent_rounds)
                if not queue.errors and (current_round is None or current_round.done()):
                    current_round = self._start_round(queue, queue_number)
            except (Stop, InputError) as stop:
                queue.abandon(stop)
            if not queue.is_over:
                coordinator.changed.wait(0.2)
            if len(queue.waiting) < waiting_before:
                silent_rounds = 0
            yield None
        if current_round and queue.errors and not coordinator.disconnect_reason:
            wait([current_round], AFTER_STOP_SECONDS)  # its queued tasks are turned away, so none outlives the run

    def _check_limits(self, queue: EpisodeQueue, silence: float) -> None:
        """Episodes that are under way stop by themselves, unless their workers have gone silent."""
        try:
            self._gateway.check()
        except Stop as stop:
            if silence > AFTER_STOP_SECONDS:
                raise
            if not queue.errors:
                queue.errors.append(stop)

    def _check_scheduler(self) -> None:
        if self._coordinator.disconnect_reason:
            raise Paused(f"the cluster's scheduler is lost ({self._coordinator.disconnect_reason})")

    def _check_progress(self, current_round: Future[None] | None, silent_rounds: int) -> None:
        if silent_rounds >= SILENT_ROUNDS:
            raise Paused("no worker of the cluster has finished an episode for a long time")
        if current_round and current_round.done() and (error := current_round.exception()):
            raise error if isinstance(error, InputError) else Paused(f"the cluster failed: {error!r}")

    def _start_round(self, queue: EpisodeQueue, queue_number: int) -> Future[None]:
        """A round runs on a thread of its own, since Dask would wait for ever for a scheduler that is gone."""
        ended = Future[None]()
        indexes = sorted(queue.waiting.copy())

        def run_round() -> None:
            try:
                self._run_tasks((index for index in indexes if not queue.errors), queue_number)
                ended.set_result(None)
            except Exception as error:
                ended.set_exception(error)
            self._coordinator.changed.set()

        threading.Thread(target=run_round, daemon=True).start()
        return ended

    def _run_tasks(self, indexes: Iterator[int], queue_number: int) -> None:
        """Only some tasks are submitted at a time, so that a stop leaves few to turn away."""
        threads_by_worker = self._client.nthreads()
        placement = self._placement(set(threads_by_worker))
        run_episode = partial(worker.episode, self._coordinator.channel, queue_number)

        def submit(count: int) -> Any:
            return self._client.map(run_episode, list(islice(indexes, count)), pure=False, **placement)

        running = as_completed(
            submit(max(2 * sum(threads_by_worker.values()), SUBMITTED_AHEAD)), loop=self._client.loop
        )
        for finished in running.batches():
            for task in finished:
                if task.status != "finished":
                    task.result()  # it raises
            running.update(submit(len(finished)))

    def _placement(self, workers: set[str]) -> dict[str, Any]:
        """Keyword arguments that keep tasks away from the workers which cannot run them."""
        unfit = self._coordinator.unfit_workers
        if not (unfit and workers):
            return {}
        if workers <= unfit.keys():
            raise InputError(f"No worker of the cluster can take episodes. {unfit[min(workers)]}")
        return {"workers": sorted(workers - unfit.keys()), "allow_other_workers": True}
