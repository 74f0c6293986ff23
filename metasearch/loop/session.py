"""Check what can be checked for free, then start what a run needs: sandbox, models, gateway and evaluator."""

import contextlib
import gc
import secrets
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from metasearch.errors import InputError, Paused
from metasearch.evaluation.embeddings import Embedder
from metasearch.evaluation.evaluator import Evaluator
from metasearch.evaluation.shifts import Crew, Threads
from metasearch.evaluation.stage import Cast, Stage, open_sandboxes
from metasearch.home import Home
from metasearch.loop.models import chosen_models
from metasearch.loop.observer import Observer
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Usage
from metasearch.models.embedded import embedded_endpoint
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Gateway
from metasearch.models.kinds import warm_up
from metasearch.models.roles import Roles
from metasearch.store import Archive, Run, queries
from metasearch.tasks import Row, Task
from metasearch.tasks.task import fingerprint

if TYPE_CHECKING:
    from metasearch.cluster.connection import Cluster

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
        id=_new_id(),
        kind=kind,
        created=time.time(),
        settings=asdict(settings.anchored()),
        task=task_record(task, rows),
        wire={},
        snapshot_id=fingerprint(task.remembered(rows["train"])),
    )


def _new_id() -> str:
    return f"run-{secrets.token_hex(3)}"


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
    home: Home,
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
        sandboxes = stack.enter_context(open_sandboxes(task, settings.allow_unconfined, observer.notice))
        cluster = stack.enter_context(_cluster(settings))
        models = models.started(lambda options: stack.enter_context(embedded_endpoint(options, observer.notice)))
        warm_up()
        gc.freeze()  # or each full collection would stop every call while it walked through litellm
        stack.callback(gc.unfreeze)
        run.settings = asdict(replace(settings.anchored(), limits=models.limits))
        roles = Roles(models.executor, models.roles)
        run.priced = not roles.free
        budget = Budget(models.limits, started or time.monotonic())
        budget.charge(Usage(seconds=run.seconds))
        if budget.left.seconds <= 0 and not resuming:
            raise InputError(f"Starting up took {budget.spent.seconds:.0f} s, which left none of --time. Raise it.")
        archive = stack.enter_context(Archive(home))
        if not resuming:
            while queries.run_named(archive, run.id):  # ids are short, and an archive may hold a team's runs
                run.id = _new_id()
            stack.enter_context(archive.sole_owner(run.id))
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
        cast = Cast(roles.endpoints, models.judge, embedder.similarity if embedder else None)
        stage = Stage(task, sandboxes, gateway, cast)
        crew: Crew = Threads(stage, _episodes_at_once(settings))
        if cluster:
            crew = stack.enter_context(cluster.crew(stage, settings.task, settings.allow_unconfined, observer.notice))
        evaluator = Evaluator(
            task, rows, run, archive, stage, gateway, roles, embedder, budget, crew, observer.progress
        )
        session = Session(evaluator, models.meta or models.executor)
        if not resuming:
            session.save()
        stack.enter_context(_pausing_on_signals(budget, observer))
        observer.started(settings, models, budget)
        yield session


def _episodes_at_once(settings: Settings) -> int:
    return settings.calls_in_flight + settings.calls_in_flight // SPARE_EPISODES


def _cluster(settings: Settings) -> "contextlib.AbstractContextManager[Cluster | None]":
    if settings.cluster in (None, "none"):
        return contextlib.nullcontext()
    if not find_spec("distributed"):
        raise InputError("--cluster needs Dask. Install it: pip install 'metasearch-agents[cluster]'")
    from metasearch.cluster.connection import connected

    return connected(settings.cluster, _episodes_at_once(settings))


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
