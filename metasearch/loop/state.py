"""A run's status, stop reason and test rows. Only this object changes them.

running ─► finished   the test has given its verdict
        ─► open       it is held: the search is over, and the test rows stay sealed for `add` and `finish`
        ─► paused     by an outage, Ctrl-C or a fault in the user's code
"""

import contextlib
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from typing import Any

from metasearch.errors import Paused
from metasearch.loop.stopping import StopCause, StopReason
from metasearch.models.budget import Budget
from metasearch.models.roles import Roles
from metasearch.runtime.messages import EXECUTOR
from metasearch.store import Run, Store


class RunStatus(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    HELD = "open"
    PAUSED = "paused"


class RunState:
    def __init__(self, run: Run, archive: Store, budget: Budget, roles: Roles) -> None:
        self._run = run
        self._archive = archive
        self._budget = budget
        self._roles = roles

    @property
    def is_searching(self) -> bool:
        """Whether the strategy may still propose designs."""
        return not self._run.stop_cause

    @property
    def test_is_unsealed(self) -> bool:
        return self._run.test_rows is not None

    def save(self) -> None:
        """Store the run with what it has spent, and with what has been learnt of its models."""
        self._note_progress()
        self._archive.save(self._run)

    def start(self) -> None:
        if self._run.status == RunStatus.HELD and self.test_is_unsealed:
            self._run.test_openings += 1  # the same rows, for a new winner
        self._run.status = RunStatus.RUNNING.value
        self.save()

    def restart_search(self) -> None:
        """Propose designs again. The test rows will be opened again, and counted again."""
        self._run.status = RunStatus.RUNNING.value
        self._run.stop_cause = ""
        self._run.stop_reason = ""
        self._run.test_rows = None

    def size_samples(self, validation_rows: int, affordable_episodes: int) -> None:
        """The validation sample never shrinks."""
        self._run.validation_rows = max(self._run.validation_rows or 0, validation_rows)
        self._run.affordable_episodes = affordable_episodes

    def pair_races(self) -> None:
        self._run.paired = True
        self.save()

    def stop_search(self, reason: StopReason) -> None:
        self._run.stop_cause = reason.cause.value
        self._run.stop_reason = reason.text

    def unseal_test(self, rows: int) -> None:
        self._run.test_rows = rows
        self._run.test_openings += 1
        self.save()

    def hold(self, result: dict[str, Any]) -> None:
        self._end(RunStatus.HELD, result)
        self.save()

    def finish(self, result: dict[str, Any], write_files: Callable[[], None] = lambda: None) -> None:
        """The files come first, since a run that is stored as finished is not revisited."""
        self._end(RunStatus.FINISHED, result)
        self._note_progress()
        write_files()
        self.save()

    def pause(self, result: dict[str, Any], why: str) -> None:
        self._end(RunStatus.PAUSED, result | {"stop_reason": why})
        with contextlib.suppress(Paused):  # on a full disk the run stays as it was stored, which also resumes
            self.save()

    def _note_progress(self) -> None:
        run = self._run
        spent = self._budget.spent
        run.usd = round(spent.usd, 10)
        run.tokens = int(spent.tokens)
        run.seconds = spent.seconds
        configs = {role: asdict(endpoint.config) for role, endpoint in self._roles.endpoints.items()}
        run.set_configs(configs[EXECUTOR], configs if self._roles.others else {})

    def _end(self, status: RunStatus, result: dict[str, Any]) -> None:
        self._run.status = status.value
        self._run.result = result | {"status": status.value}


def stop_cause(run: Run) -> StopCause | None:
    return StopCause(run.stop_cause) if run.stop_cause else None
