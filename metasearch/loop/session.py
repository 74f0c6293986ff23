"""Check what can be checked for free, then start what a run needs: sandbox, models, gateway and evaluator."""

import contextlib
import gc
import secrets
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from metasearch.errors import InputError, Paused
from metasearch.evaluation.embeddings import Embedder
from metasearch.evaluation.evaluator import Evaluator
from metasearch.evaluation.examiner import Examiner
from metasearch.evaluation.judge import Judge
from metasearch.evaluation.maths import maths_sandbox
from metasearch.loop.models import chosen_models
from metasearch.loop.observer import Observer
from metasearch.loop.ownership import sole_owner
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Usage
from metasearch.models.embedded import embedded_endpoint
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Gateway
from metasearch.models.roles import Roles
from metasearch.runtime.wire import load_litellm
from metasearch.sandbox.checks import open_sandbox
from metasearch.store import Archive, Run
from metasearch.tasks import Row, Task
from metasearch.tasks.task import fingerprint

SPARE_EPISODES = 5  # one for this many calls in flight is started ahead, so that no slot waits for a sandbox


@dataclass(frozen=True)
class Session:
    evaluator: Evaluator
    meta: Endpoint

    def save(self) -> None:
        """Store the run as it stands."""
        run, spent = self.evaluator.run, self.evaluator.budget.spent
        run.usd, run.tokens, run.seconds = round(spent.usd, 10), int(spent.tokens), spent.seconds
        run.wire, roles = asdict(self.evaluator.endpoint.wire), self.evaluator.roles
        run.roles = [[role, asdict(endpoint.wire)] for role, endpoint in roles.endpoints.items() if roles.others]
        self.evaluator.archive.save(run)


def new_run(kind: str, settings: Settings, task: Task, rows: Mapping[str, Sequence[Row]]) -> Run:
    return Run(
        id=f"run-{secrets.token_hex(3)}",
        kind=kind,
        created=time.time(),
        settings=asdict(settings.anchored()),
        task=task_record(task, rows),
        wire={},
        snapshot_id=fingerprint(task.remembered(rows["train"])),
    )


def task_record(task: Task, rows: Mapping[str, Sequence[Row]]) -> dict[str, Any]:
    accepted = task.accepted and fingerprint([text, *others] for text, others in sorted(task.accepted.items()))
    optional = {
        "tools": task.tools.descriptions,
        "policy": task.tools.rules,
        "accepted": accepted,
        "rubrics": task.rubrics and fingerprint([text, *each] for text, each in sorted(task.rubrics.items())),
        "max_steps": task.max_steps,
        "code": list(task.code),
    }
    return {
        "name": task.name,
        "inputs": list(task.inputs),
        "metric": task.metric,
        "instructions": task.instructions,
        "answers": {"kind": task.answers.kind, "labels": list(task.answers.labels)},
        "splits": {name: fingerprint(part) for name, part in rows.items()},
    } | {name: value for name, value in optional.items() if value}


@contextlib.contextmanager
def open_session(
    run: Run,
    settings: Settings,
    task: Task,
    rows: Mapping[str, Sequence[Row]],
    runs_dir: Path,
    observer: Observer,
    started: float | None,
    *,
    needs_meta: bool = False,
) -> Iterator[Session]:
    """`started` is when the user's clock began, on `time.monotonic`. With None, starting up is not counted.

    The caller already owns a run that has been stored.
    """
    searching, resuming = run.kind == "search", bool(run.wire)
    with contextlib.ExitStack() as stack:
        models = chosen_models(settings, task, rows, needs_meta, searching=searching, check=not resuming)
        sandbox = stack.enter_context(open_sandbox(settings.allow_unconfined, observer.notice))
        sandbox.limits = sandbox.limits.for_steps(task.max_steps or 0)
        marking = stack.enter_context(maths_sandbox(sandbox.launcher)) if task.metric == "math" else sandbox
        models = models.started(lambda options: stack.enter_context(embedded_endpoint(options, observer.notice)))
        load_litellm()  # now, so that its seconds are not taken for the first episode's
        gc.freeze()  # or each full collection would stop every call while it walked through litellm
        stack.callback(gc.unfreeze)
        run.settings = asdict(replace(settings.anchored(), limits=models.limits))
        roles = Roles(models.executor, models.roles)
        run.priced = not roles.free
        budget = Budget(models.limits, started or time.monotonic())
        budget.charge(Usage(seconds=run.seconds))
        if budget.left.seconds <= 0 and not resuming:
            raise InputError(f"Starting up took {budget.spent.seconds:.0f} s, which left none of --time. Raise it.")
        archive = stack.enter_context(Archive(runs_dir))
        if searching and not resuming:
            stack.enter_context(sole_owner(runs_dir, run.id))
        memory = task.remembered(rows["train"])
        archive.add_snapshot(fingerprint(memory), [list(row) for row in memory])
        for charge in archive.charges(run.id):
            budget.charge(Usage(charge.usd, charge.tokens))
        concurrency = settings.calls_in_flight
        gateway = Gateway(
            archive,
            run.id,
            budget,
            seed=settings.seed,
            concurrency=concurrency,
            notify=observer.notice,
            charges_cached=bool(settings.comparison),
        )
        embedder = Embedder(models.embedder, gateway, archive, run) if models.embedder else None
        evaluator = Evaluator(
            task,
            rows,
            run,
            archive,
            sandbox,
            gateway,
            roles,
            embedder,
            Examiner(task, marking, Judge(models.judge, gateway) if models.judge else None, budget.check),
            budget,
            concurrency + concurrency // SPARE_EPISODES,
            observer.progress,
        )
        session = Session(evaluator, models.meta or models.executor)
        if not resuming:
            session.save()
        stack.enter_context(_pausing_on_signals(budget, observer))
        observer.started(settings, models, budget)
        yield session


@contextlib.contextmanager
def _pausing_on_signals(budget: Budget, observer: Observer) -> Iterator[None]:
    """The first Ctrl-C lets the calls in flight finish, since they are paid for. The second does not wait."""

    def pause(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL if observer.began else previous[signal.Signals(number)])
        budget.pause(Paused("it was interrupted"))
        observer.working("Pausing once the calls in flight end; Ctrl-C again quits now")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, pause) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
