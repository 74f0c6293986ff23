"""Plan, start, resume and finish a search."""

import contextlib
import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from metasearch.errors import InputError, Paused
from metasearch.export import write_module
from metasearch.home import Home
from metasearch.loop import plan, stopping, verdict
from metasearch.loop.models import chosen_models
from metasearch.loop.observer import Observer
from metasearch.loop.opening import check_fit, open_problem, open_search, stored_settings
from metasearch.loop.ownership import owned_run
from metasearch.loop.search import Search
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Limits
from metasearch.store import Archive, total_usd


def dry_run(settings: Settings, observer: Observer) -> dict[str, Any]:
    """Check all that a search would, and estimate what its limits buy. No model is called, and no run stored."""
    strategy = settings.checked_strategy()
    with open_problem(None, settings, observer) as (task, rows, _):
        check_fit(strategy, settings, task)
        models = chosen_models(settings, task, rows, strategy.uses_meta, searching=True, check=True)
    observer.started(settings, models, Budget(models.limits, time.monotonic()))
    return {
        "status": "dry_run",
        "limits": asdict(models.limits),
        "splits": {name: len(part) for name, part in rows.items()},
        "least_usd": plan.least(task, rows, models.executor, models.embedder, models.judge).usd,
        "estimate": plan.estimate(
            task, rows, models.executor, models.meta, models.judge, models.limits, settings.racing
        ),
        "calls": 0,
        "spent_usd": 0.0,
    }


def search(settings: Settings, home: Home, observer: Observer, started: float | None = None) -> dict[str, Any]:
    """Run a new search. `started`, on `time.monotonic`, is when the time limit began."""
    with open_search(None, settings, home, observer, started or time.monotonic(), proposing=True) as loop:
        return _drive(loop, home, observer)


def resume(
    name: str | None,
    home: Home,
    observer: Observer,
    limits: Limits,
    placing: dict[str, Any],
    objects: dict[str, Any],
) -> dict[str, Any]:
    """Go on with a search. `limits` are new totals; a search that one of them had ended is taken up again.

    `placing` may give another concurrency and cluster.
    """
    with owned_run(name, home) as run:
        before = stored_settings(run)
        after = replace(before, limits=before.limits.changed(limits), **{k: v for k, v in placing.items() if v})
        early = run.stop_reason == stopping.STALLED and after.limits.designs is not None
        extending = early or after.limits.lifts(before.limits, run.stop_reason)
        with Archive(home) as archive:
            if limits and limits.usd is not None and limits.usd < (spent := total_usd(archive.charges(run.id))):
                raise InputError(f"--budget is the run's whole budget, and it has spent ${spent:.4f}. Pass more.")
            if run.status in ("finished", "open") and not extending:
                if after.limits != before.limits:
                    observer.notice(f"The search ended because {run.stop_reason}, which these limits do not change.")
                if run.status == "open":  # they do bind `add`
                    archive.save(run.sqlmodel_update({"settings": asdict(after)}))
                return run.result
        if extending:  # its test rows will be opened again, and counted again
            run.status, run.stop_reason, run.test_rows = "running", "", None
        after = _with_objects(after, objects)
        with open_search(run, after, home, observer, time.monotonic(), proposing=not run.stop_reason) as loop:
            if extending:
                loop.extend()
            return _drive(loop, home, observer)


def finish(
    name: str | None, home: Home, observer: Observer, cluster: str | None, objects: dict[str, Any]
) -> dict[str, Any]:
    """Try no more designs, and open the test rows."""
    with owned_run(name, home) as run:
        if run.status == "finished":
            return run.result
        settings = _with_objects(stored_settings(run), objects)
        with open_search(
            run, replace(settings, cluster=cluster or settings.cluster), home, observer, None, proposing=False
        ) as loop:
            return _drive(loop, home, observer, finishing=True)


def _with_objects(settings: Settings, objects: dict[str, Any]) -> Settings:
    """A run takes again only the kinds of Python object that it began with."""
    if objects.keys() - settings.task.objects.keys():
        raise InputError("This run did not begin with that metric or those tools. Leave them out, or search anew.")
    return replace(settings, task=replace(settings.task, objects=settings.task.objects | objects))


def _drive(loop: Search, home: Home, observer: Observer, finishing: bool = False) -> dict[str, Any]:
    session, run = loop.session, loop.session.evaluator.run
    run.test_openings += run.status == "open" and run.test_rows is not None  # the same rows, for a new winner
    try:
        run.status = "running"
        session.save()
        loop.explore(stop="it was told to finish" if finishing else "")
        testing = finishing or not loop.settings.hold or run.test_rows is not None
        observer.stopped(run.stop_reason, testing)
        if testing:
            observer.working("Testing the winner and the direct prompt")
            _conclude(loop, home.folder / run.id)
        else:
            run.status = "open"
            run.result = verdict.result(session.evaluator, loop.trials)
        session.save()
    except Paused as pause:
        if not loop.trials:
            raise
        run.status = "paused"
        run.result = verdict.result(session.evaluator, loop.trials) | {"stop_reason": str(pause)}
        with contextlib.suppress(Paused):  # on a full disk the run stays as it was stored, which also resumes
            session.save()
    except InputError as fault:  # as of the user's scorer
        run.status = "paused"
        run.result = verdict.result(session.evaluator, loop.trials) | {"stop_reason": str(fault).partition("\n")[0]}
        session.save()
        raise
    return run.result


def _conclude(loop: Search, folder: Path) -> None:
    """Test the winner and write its files. They come first, since a run that is stored as finished is not revisited."""
    evaluator, run = loop.session.evaluator, loop.session.evaluator.run
    yardsticks = loop.test()
    run.status = "finished"
    run.result = verdict.result(evaluator, loop.trials, yardsticks) | {"export": str(folder / "agent.py")}
    try:
        write_module(evaluator.archive, run, loop.leader, folder / "agent.py")
        (folder / "result.json").write_text(json.dumps(run.result, indent=2) + "\n")
    except (InputError, OSError) as error:
        raise Paused(f"its files cannot be written to {folder}: {error}") from None
