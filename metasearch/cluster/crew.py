"""Hand a shift's episodes to the cluster through joblib, and notice when it has stopped working."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

from distributed import Client
from joblib import Parallel, delayed
from joblib._dask import DaskDistributedBackend

from metasearch.cluster import worker
from metasearch.cluster.switchboard import Switchboard
from metasearch.errors import InputError, Paused, Stop
from metasearch.evaluation.shifts import Shift
from metasearch.models.gateway import Line
from metasearch.runtime.recall import Memory

SILENT_SECONDS = 30.0  # after which the episodes that are left are handed out again
SILENT_ROUNDS = 3
AFTER_STOP_SECONDS = 6.0  # a worker with an episode speaks more often than this
AHEAD = 256  # the fewest tasks that are handed out ahead, so that a worker that joins finds some


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    def effective_n_jobs(self, n_jobs: int) -> int:
        """With one job, joblib would run it in this process. With no worker yet, Dask waits for one."""
        return max(sum(self.client.nthreads().values()), AHEAD // 2)


class ClusterCrew:
    """Dask runs a lost worker's tasks again by itself. Further rounds are for those it drops, and unfit workers."""

    def __init__(self, client: Client, board: Switchboard, line: Line) -> None:
        self._client, self._board, self._line = client, board, line

    def work(self, shift: Shift, memory: Memory) -> Iterator[object]:
        board, silences, round_ = self._board, 0, None
        number = board.open(shift, memory)
        while not shift.is_over:
            board.changed.clear()
            silence, left = time.monotonic() - board.heard, len(shift.waiting)
            try:
                if board.lost:
                    raise Paused(f"the cluster's scheduler is lost ({board.lost})")
                self._heed_limits(shift, silence)
                if silence > SILENT_SECONDS:
                    silences, round_, board.heard = silences + 1, None, time.monotonic()
                if silences >= SILENT_ROUNDS:
                    raise Paused("no worker of the cluster has finished an episode for a long time")
                if round_ and round_.done() and (error := round_.exception()):
                    raise error if isinstance(error, InputError) else Paused(f"the cluster failed: {error!r}")
                if not shift.errors and (not round_ or round_.done()):
                    round_ = self._round(shift, number)
            except (Stop, InputError) as stop:
                shift.abandon(stop)
            if not shift.is_over:
                board.changed.wait(0.2)
            silences *= len(shift.waiting) == left
            yield None
        if round_ and shift.errors and not board.lost:
            wait([round_], AFTER_STOP_SECONDS)  # its queued tasks are turned away, so that none outlives the run

    def _heed_limits(self, shift: Shift, silence: float) -> None:
        """Episodes that are under way stop by themselves, unless their workers have gone silent."""
        try:
            self._line.check()
        except Stop as stop:
            if silence > AFTER_STOP_SECONDS:
                raise
            shift.errors += [stop] * (not shift.errors)

    def _round(self, shift: Shift, number: int) -> Future[None]:
        """On a thread of its own, since joblib would wait for ever for a scheduler that is gone."""
        ended, indexes = Future[None](), sorted(shift.waiting.copy())

        def hand_out() -> None:
            try:
                wanted = (index for index in indexes if not shift.errors)
                pool = Parallel(n_jobs=-1, backend=_Backend(client=self._client, **self._placement()), batch_size=1)
                pool(delayed(worker.episode)(self._board.channel, number, index) for index in wanted)
                ended.set_result(None)
            except Exception as error:
                ended.set_exception(error)
            self._board.changed.set()

        threading.Thread(target=hand_out, daemon=True).start()
        return ended

    def _placement(self) -> dict[str, Any]:
        if not (unfit := self._board.unfit):
            return {}
        present = set(self._client.nthreads())
        if present and present <= unfit.keys():
            raise InputError(f"No worker of the cluster can take episodes. {unfit[min(present)]}")
        return {"workers": sorted(present - unfit.keys()), "allow_other_workers": True} if present else {}
