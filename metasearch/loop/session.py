"""Check what can be checked for free, then start what a run needs: sandbox, models, gateway and evaluator."""

import contextlib
import secrets
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from metasearch.errors import InputError, Paused
from metasearch.evaluation.embeddings import MOST_ROWS, Embedder
from metasearch.evaluation.evaluator import Evaluator
from metasearch.loop.observer import Observer
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Limits, Usage
from metasearch.models.embedded import embedded_endpoint
from metasearch.models.endpoint import Endpoint, hosted_endpoint
from metasearch.models.gateway import Gateway, input_bound
from metasearch.runtime.wire import load_litellm
from metasearch.sandbox.host import Sandbox
from metasearch.store import Archive, Run
from metasearch.tasks import Row, Task
from metasearch.tasks.task import fingerprint

DEFAULT_BUDGET = 5.0
DEFAULT_SECONDS = 600.0


@dataclass(frozen=True)
class Session:
    evaluator: Evaluator
    meta: Endpoint

    def save(self) -> None:
        """Store the run as it stands."""
        run = self.evaluator.run
        run.seconds, run.wire = self.evaluator.budget.spent.seconds, asdict(self.evaluator.endpoint.wire)
        self.evaluator.archive.save(run)


def new_run(kind: str, settings: Settings, task: Task, rows: Mapping[str, Sequence[Row]]) -> Run:
    return Run(
        id=f"run-{secrets.token_hex(3)}",
        kind=kind,
        created=time.time(),
        settings=asdict(settings.anchored()),
        task=task_record(task, rows),
        wire={},
        snapshot_id=fingerprint(rows["train"]),
    )


def task_record(task: Task, rows: Mapping[str, Sequence[Row]]) -> dict[str, Any]:
    return {
        "name": task.name,
        "inputs": list(task.inputs),
        "metric": task.metric,
        "instructions": task.instructions,
        "answers": {"kind": task.answers.kind, "labels": list(task.answers.labels)},
        "splits": {name: fingerprint(part) for name, part in rows.items()},
    } | ({"tools": task.tools.descriptions} if task.tools.descriptions else {})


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
    """`started` is when the user's clock began, on `time.monotonic`. With None, starting up is not counted."""
    searching, resuming = run.kind == "search", bool(run.wire)
    options = {"--": settings.model, "--meta-": (needs_meta and settings.meta) or settings.model}
    if settings.embedder:
        options["--embedding-"] = settings.embedder
        if len(rows["train"]) > MOST_ROWS:
            raise InputError(
                f"--embedding-model takes {MOST_ROWS:,} training rows at most. Leave it out, or use fewer."
            )
    with contextlib.ExitStack() as stack:
        if resuming:
            stack.enter_context(_sole_owner(runs_dir, run))
        endpoints = {}
        for flags, model in sorted(options.items(), key=lambda item: item[1].embedded):  # refuse before downloading
            if model not in endpoints:
                endpoints[model] = (
                    stack.enter_context(embedded_endpoint(model.name, observer.notice))
                    if model.embedded
                    else hosted_endpoint(model, flags)
                )
        executor, meta = endpoints[options["--"]], endpoints[options["--meta-"]]
        sandbox = stack.enter_context(Sandbox())
        load_litellm()  # now, so that its seconds are not taken for the first episode's
        limits = (
            settings.limits if resuming else _with_defaults(settings.limits, executor, endpoints.values(), searching)
        )
        run.settings = run.settings | {"limits": asdict(limits)}
        budget = Budget(limits, started or time.monotonic())
        budget.charge(Usage(seconds=run.seconds))
        if not resuming:
            _check_room(budget, executor, task, 2 if searching else 1)
        archive = stack.enter_context(Archive(runs_dir))
        if searching and not resuming:
            stack.enter_context(_sole_owner(runs_dir, run))
        archive.add_snapshot(fingerprint(rows["train"]), [list(row) for row in rows["train"]])
        for charge in archive.charges(run.id):
            budget.charge(Usage(charge.usd, charge.tokens))
        concurrency = settings.calls_in_flight
        gateway = Gateway(archive, run.id, budget, seed=settings.seed, concurrency=concurrency, notify=observer.notice)
        embedder = Embedder(endpoints[settings.embedder], gateway, archive, run) if settings.embedder else None
        evaluator = Evaluator(
            task, rows, run, archive, sandbox, gateway, executor, embedder, budget, concurrency, observer.progress
        )
        session = Session(evaluator, meta)
        session.save()
        stack.enter_context(_pausing_on_signals(budget, observer))
        observer.started(settings, executor, meta if needs_meta else None, budget)
        yield session


def _with_defaults(limits: Limits, executor: Endpoint, endpoints: Iterable[Endpoint], searching: bool) -> Limits:
    """No run is without a limit that can end it."""
    priced = not all(endpoint.free for endpoint in endpoints)
    can_end = limits.tokens or limits.seconds or limits.designs or (priced and limits.usd is not None)
    if searching and executor.free and not can_end:
        limits = replace(limits, seconds=DEFAULT_SECONDS)
    return replace(limits, usd=DEFAULT_BUDGET) if priced and limits.usd is None else limits


def _check_room(budget: Budget, executor: Endpoint, task: Task, calls: int) -> None:
    most_input, most_output = input_bound([task.instructions, task.rows[0].input]), executor.wire.max_tokens
    needed = Usage(executor.cost(most_input, most_output), most_input + most_output) * calls
    if needed.usd > budget.total.usd:
        raise InputError(f"--budget does not cover the worst case of the first calls, ${needed.usd:.4f}. Raise it.")
    if needed.tokens > budget.total.tokens:
        raise InputError(
            f"--max-total-tokens does not cover the first calls' worst case, {needed.tokens:,.0f}. Raise it."
        )
    if budget.left.seconds <= 0:
        raise InputError(f"Starting up took {budget.spent.seconds:.0f} s, which left none of --time. Raise it.")


@contextlib.contextmanager
def _sole_owner(runs_dir: Path, run: Run) -> Iterator[None]:
    (runs_dir / run.id).mkdir(exist_ok=True)
    try:
        held = FileLock(runs_dir / run.id / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is running {run.id}. Wait for it, or stop it first.") from None
    with held:
        yield


@contextlib.contextmanager
def _pausing_on_signals(budget: Budget, observer: Observer) -> Iterator[None]:
    """The first Ctrl-C lets the calls in flight finish, since they are paid for. The second does not wait."""

    def pause(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        budget.pause(Paused("it was interrupted"))
        observer.working("Pausing once the calls in flight end; Ctrl-C again quits now")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, pause) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
