"""Plan, start, resume and finish a search."""

import json
import os
import time
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from metasearch.api.flags import File
from metasearch.api.shipping import has_own_files, named, write_patch
from metasearch.api.watching import show_designs_of
from metasearch.errors import InputError, Limit, Paused
from metasearch.explain.results import explained_result
from metasearch.export import write_module
from metasearch.home import Home
from metasearch.loop import plan, stopping, verdict
from metasearch.loop.observer import Observer
from metasearch.loop.opening import check_fit, open_problem, open_search
from metasearch.loop.outcome import recommended
from metasearch.loop.ownership import owned_run
from metasearch.loop.records import stored_settings
from metasearch.loop.result import search_result
from metasearch.loop.run_models import chosen_models
from metasearch.loop.search import Search
from metasearch.loop.settings import Settings
from metasearch.loop.state import stop_cause
from metasearch.loop.stopping import StopCause
from metasearch.models.budget import Budget, Limits
from metasearch.store import Run, Store, Trial, total_usd
from metasearch.wording import baseline_name, dollars


@dataclass(frozen=True)
class Changes:
    """What may be given anew to a run that has begun."""

    limits: Limits = field(default_factory=Limits)  # new totals
    concurrency: int | None = None
    cluster: str | None = None
    objects: dict[str, Any] = field(default_factory=dict)  # the Python scorer and tools, which are not stored
    given: Settings | None = None  # the same settings as they were given, with the values of their headers
    data: File | None = None  # the data file's new place

    def applied_to(self, settings: Settings) -> Settings:
        if self.objects.keys() - settings.task.objects.keys():
            raise InputError("This run did not begin with that metric or those tools. Leave them out, or search anew.")
        if self.data is not None and not os.path.isfile(self.data):
            raise InputError(f"--data names {self.data}, which is not a file. Pass the run's data file.")
        data = os.path.abspath(self.data) if self.data else settings.task.data
        return replace(
            settings.with_headers_of(self.given) if self.given else settings,
            limits=settings.limits.updated(self.limits),
            concurrency=self.concurrency or settings.concurrency,
            cluster=self.cluster or settings.cluster,
            task=replace(settings.task, data=data, objects=settings.task.objects | self.objects),
        )


def dry_run(settings: Settings, home: Home, observer: Observer) -> dict[str, Any]:
    """Check all that a search would, and estimate what its limits buy. No model is called, and no run stored."""
    strategy = settings.checked_strategy()
    with open_problem(None, settings, home, observer) as (task, rows, _):
        check_fit(strategy, settings, task)
        models = chosen_models(settings, task, rows, strategy.uses_meta, searching=True, check=True)
    observer.started(settings, models, Budget(models.limits, time.monotonic()))
    for note in models.notes:
        observer.notice(note)
    estimate = partial(plan.estimate, task, rows, models.executor, models.meta, models.judge, models.limits, settings)
    return {
        "status": "dry_run",
        "limits": asdict(models.limits),
        "splits": {name: len(part) for name, part in rows.items()},
        "least_usd": plan.least_usage(task, rows, models.executor, models.embedder, models.judge).usd,
        "estimate": estimate(),
        "estimate_if_short": estimate(plan.SHORTEST_REPLY),
        "calls": 0,
        "spent_usd": 0.0,
    }


def search(settings: Settings, home: Home, observer: Observer, started: float | None = None) -> dict[str, Any]:
    """Run a new search. `started`, on `time.monotonic`, is when the time limit began."""
    with open_search(None, settings, home, observer, started or time.monotonic(), proposing=True) as loop:
        return _drive(loop, home, observer)


def resume(name: str | None, home: Home, observer: Observer, changes: Changes) -> dict[str, Any]:
    """Go on with a search. One that a limit had ended is taken up again if that limit is raised."""
    with owned_run(name, home) as run:
        before = stored_settings(run)
        after = changes.applied_to(before)
        extending = _can_go_further(run, before.limits, after.limits)
        with Store(home) as archive:
            spent = total_usd(archive.charges(run.id))
            if changes.limits.usd is not None and changes.limits.usd < spent:
                raise InputError(f"--budget is the run's whole budget, and it has spent {dollars(spent)}. Pass more.")
            if run.status in ("finished", "open") and not extending:
                if after.limits != before.limits:
                    observer.notice(f"The search ended because {run.stop_reason}, which these limits do not change.")
                if changes.data:
                    with open_problem(run, after, home, Observer()):  # which checks its rows
                        run.settings = asdict(replace(before, task=after.task.anchored()))
                        archive.save(run)
                if run.status == "open":  # the new limits do bind `add`
                    run.settings = asdict(after.for_storage())
                    archive.save(run)
                return explained_result(archive, run)
        proposing = extending or stop_cause(run) is None
        with open_search(run, after, home, observer, time.monotonic(), proposing=proposing) as loop:
            if extending:
                loop.extend()
            return _drive(loop, home, observer)


def finish(name: str | None, home: Home, observer: Observer, changes: Changes) -> dict[str, Any]:
    """Try no more designs, and open the test rows."""
    with owned_run(name, home) as run:
        if run.status == "finished":
            with Store(home) as archive:
                return explained_result(archive, run)
        settings = changes.applied_to(stored_settings(run))
        with open_search(run, settings, home, observer, None, proposing=False) as loop:
            return _drive(loop, home, observer, finishing=True)


def _can_go_further(run: Run, before: Limits, after: Limits) -> bool:
    cause = stop_cause(run)
    if cause is StopCause.EXHAUSTED and run.settings.get("goal") == "cost":  # its survey was sized by the limits
        return any(after.raises(limit, before) for limit in (Limit.BUDGET, Limit.TOKENS, Limit.TIME))
    if cause is StopCause.STALLED:
        return after.designs is not None
    return bool(cause and cause.limit and after.raises(cause.limit, before))


def _drive(loop: Search, home: Home, observer: Observer, finishing: bool = False) -> dict[str, Any]:
    """Take a run as far as it can go: to its verdict, to being held open, or to a pause."""
    session = loop.session
    state = session.state
    show_designs_of(loop, observer)
    try:
        state.start()
        loop.explore(stop=stopping.FINISHED if finishing else None)
        _add_untried_start(loop)
        testing = finishing or not loop.settings.hold or state.test_is_unsealed
        observer.stopped(session.run.stop_reason, testing)
        if testing:
            observer.working(f"Testing the winner and {baseline_name(session.run.task)}")
            _conclude(loop, home.folder / session.run.id, observer)
        else:
            state.hold(search_result(session, loop.trials))
    except Paused as pause:
        if not loop.trials:
            raise
        state.pause(search_result(session, loop.trials), str(pause))
    except InputError as fault:  # as of the user's scorer
        state.pause(search_result(session, loop.trials), str(fault).partition("\n")[0])
        raise
    return explained_result(session.archive, session.run)


def _add_untried_start(loop: Search) -> None:
    """The user's own design is the one to beat on the test rows, even if the search ended before its race."""
    if start := loop.start_proposal():
        loop.record(start)
        loop.trials[-1].status = "cut"
        loop.session.archive.save(loop.trials[-1])


def _hand_back(archive: Store, run: Run, shipped: Trial, folder: Path, observer: Observer) -> dict[str, str | None]:
    """A program gets a module only for what a patch cannot hold. Any other design always gets one."""
    module = folder / "agent.py"
    shipped = named(archive, run, shipped)
    written: dict[str, Any] = {}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "change.patch").unlink(missing_ok=True)  # it is of an earlier winner
    if shipped.step and has_own_files(run):
        try:
            written = write_patch(archive, run, shipped, folder / "change.patch", module, force=True)
        except InputError as error:
            observer.notice(f"No patch was written. {error}")
    if not run.task.get("program"):
        write_module(archive, run, shipped, module, force=True)
        written["module"] = str(module)
    elif written.get("unplaced"):
        observer.notice(f"A patch cannot hold all of the winner, since {written['unplaced']}. A module applies it.")
    return {"export": written.get("module"), "patch": written.get("patch")}


def _conclude(loop: Search, folder: Path, observer: Observer) -> None:
    """Test the winner, and write the result and the recommended design's export."""
    session = loop.session
    run = session.run

    def write_files() -> None:
        shipped = next(trial for trial in loop.trials if trial.design_id == recommended(run))
        run.result = run.result | {"exported": shipped.design_id}
        try:
            run.result = run.result | _hand_back(session.archive, run, shipped, folder, observer)
            (folder / "result.json").write_text(json.dumps(explained_result(session.archive, run), indent=2) + "\n")
        except (InputError, OSError) as error:
            raise Paused(f"its files cannot be written to {folder}: {error}") from None

    tested = verdict.run_test(session, loop.trials, loop.reserves, observer.notice)
    result = search_result(session, loop.trials, tested)
    session.state.finish(result, write_files)
