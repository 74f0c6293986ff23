"""From a user's settings, or a stored run's, to a search that is ready to take a step."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from metasearch.design import Design, DesignError
from metasearch.errors import InputError
from metasearch.home import Home
from metasearch.loop.observer import Observer
from metasearch.loop.records import new_run, task_record
from metasearch.loop.search import Search
from metasearch.loop.settings import Settings
from metasearch.loop.startup import open_session
from metasearch.loop.warm_start import warm_start
from metasearch.space import Space, load_space
from metasearch.store import Run, Store
from metasearch.strategies import Entry
from metasearch.strategies.copying import check_no_held_out_rows
from metasearch.tasks import Row, Task, open_task, split


@contextlib.contextmanager
def open_search(
    run: Run | None, settings: Settings, home: Home, observer: Observer, started: float | None, *, proposing: bool
) -> Iterator[Search]:
    """With no `run`, a new one is begun. Without `proposing`, the meta-model is not started and needs no key."""
    strategy = settings.checked_strategy() if proposing else None
    with open_problem(run, settings, observer) as (task, rows, space):
        if strategy:
            check_fit(strategy, settings, task)
        if run is None:
            priors_id = None
            if strategy and strategy.learns and settings.warm_start and home.exists:
                with Store(home) as archive:
                    start = warm_start(settings, archive, task, rows["train"], space)
                settings = replace(settings, imported=start.winners)
                priors_id = start.priors_id
            run = new_run("search", settings, task, rows)
            run.set_priors(priors_id)
        needs_meta = bool(strategy and strategy.uses_meta)
        with open_session(run, settings, task, rows, home, observer, started, needs_meta=needs_meta) as session:
            yield Search(session, space, settings, observer)


def check_fit(strategy: Entry, settings: Settings, task: Task) -> None:
    if task.environment and not strategy.acts:
        raise InputError(f"{settings.strategy} cannot search in an environment. Choose another --strategy.")


@contextlib.contextmanager
def open_problem(
    run: Run | None, settings: Settings, observer: Observer
) -> Iterator[tuple[Task, dict[str, list[Row]], Space]]:
    """The task, its rows by split, and the space. A stored run must find them as it left them."""
    with open_task(settings.task, observer.notice) as task:
        splits = split(task)
        rows = {"train": splits.train, "validation": splits.validation, "test": splits.test}
        if run and run.task != task_record(task, rows):
            raise InputError(
                f"{' or '.join(settings.task.sources)} has changed since {run.id} began. "
                "Restore it, or start a new search, which reuses the calls that are cached."
            )
        space = load_space(settings.space, task.metric, tools=bool(task.tools.descriptions), roles=bool(settings.roles))
        if settings.start and not run:
            try:
                check_no_held_out_rows(Design(settings.start), rows)
            except DesignError as error:
                raise InputError(f"--start cannot be used: {error}. Remove its examples from the data file.") from None
        observer.task_read(task, splits)
        yield task, rows, space
