"""What the commands do, apart from parsing flags and printing. Each function returns its command's JSON."""

import json
import time
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter

from metasearch.design import Design, DesignError, check
from metasearch.errors import InputError, Paused, Stop
from metasearch.export import design_in, write_module
from metasearch.loop import verdict
from metasearch.loop.observer import Observer
from metasearch.loop.search import Search
from metasearch.loop.session import new_run, open_session, task_record
from metasearch.loop.settings import Settings
from metasearch.space import Space
from metasearch.store import Archive, Run, leader
from metasearch.strategies import STRATEGIES, MetaAgent
from metasearch.tasks import read_task, split
from metasearch.tasks.splits import mixed
from metasearch.tasks.tables import read_text

_MISS = {"input", "reply", "answer", "target", "score", "error"}


def search(settings: Settings, runs_dir: Path, observer: Observer, started: float | None = None) -> dict[str, Any]:
    """Run a new search. `started`, on `time.monotonic`, is when the time limit began."""
    return _search(None, settings, runs_dir, observer, started or time.monotonic())


def resume(name: str | None, runs_dir: Path, observer: Observer) -> dict[str, Any]:
    """Go on with a paused search, within what is left of its limits. A finished one returns its result."""
    with Archive(runs_dir, create=False) as archive:
        run, _ = archive.find(name)
    if run.status == "finished":
        return run.result
    return _search(run, TypeAdapter(Settings).validate_python(run.settings), runs_dir, observer, time.monotonic())


def _search(run: Run | None, settings: Settings, runs_dir: Path, observer: Observer, started: float) -> dict[str, Any]:
    task = read_task(settings.task)
    splits = split(task)
    rows = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    if run and run.task != task_record(task, rows):
        raise InputError(f"{settings.task.data} has changed since {run.id} began. Restore it, or start a new search.")
    observer.task_read(task, splits)
    run = run or new_run("search", settings, task, rows)
    with open_session(run, settings, task, rows, runs_dir, observer, started) as session:
        space = Space.load(task.metric)
        strategy = STRATEGIES[settings.strategy](space, MetaAgent(session.meta, space, session.evaluator))
        loop = Search(session, space, strategy, settings.seed, observer)
        rule = None
        try:
            loop.explore()
            observer.stopped(run.stop_reason)
            observer.working("Testing the winner and the direct prompt")
            rule = verdict.run_test(session, loop.leader, loop.trials[0], loop.test_pair(loop.leader))
            run.status, extra = "finished", {"export": str(runs_dir / run.id / "agent.py")}
        except Paused as pause:
            run.status, extra = "paused", {"stop_reason": str(pause)}
        run.result = verdict.result(session.evaluator, loop.trials, loop.leader, rule) | extra
        session.save()
        if run.status == "finished":
            write_module(session.evaluator.archive, run, loop.leader, Path(extra["export"]))
            (runs_dir / run.id / "result.json").write_text(json.dumps(run.result, indent=2) + "\n")
    return run.result


def evaluate(name: str, settings: Settings, runs_dir: Path, observer: Observer, started: float) -> dict[str, Any]:
    """Score a design, given by id or as a file, on every row."""
    task = read_task(settings.task)
    rows = {"train": mixed(task.given.get("train", task.rows), task.metric == "label"), "all": task.rows}
    design = _design(name, runs_dir)
    observer.task_read(task, None)
    if "train" not in task.given:
        observer.notice("Memory is the file's other rows. Pass --train FILE to give it rows of its own.")
    run, stopped = new_run("evaluate", settings, task, rows), None
    with open_session(run, settings, task, rows, runs_dir, observer, started) as session:
        archive = session.evaluator.archive
        observer.working(f"Scoring {design.id}")
        try:
            session.evaluator.complete([design], "all", len(task.rows))
        except Stop as stop:
            stopped = stop
        episodes, charges = archive.episodes(run.id), archive.charges(run.id)
        run.status = "paused" if isinstance(stopped, Paused) else "finished"
        run.result = {
            "design": design.id,
            "status": run.status,
            "score": fmean(episode.score for episode in episodes) if episodes else None,
            "rows": len(episodes),
            "failed": sum(episode.failed for episode in episodes),
            "truncated": sum(episode.status == "truncated" for episode in episodes),
            "unscored": len(task.rows) - len(episodes),
            "stop_reason": str(stopped or ""),
            "errors": dict(Counter(episode.error for episode in episodes if episode.failed).most_common(3)),
            "misses": [episode.model_dump(include=_MISS) for episode in episodes if episode.score < 1],
            "calls": len(charges),
            "spent_usd": round(sum(charge.usd for charge in charges), 10),
        }
        session.save()
    return run.result


def export(name: str | None, path: Path, runs_dir: Path, within: str | None = None) -> dict[str, Any]:
    """Export a design, a run's winner, or the latest run's."""
    with Archive(runs_dir, create=False) as archive:
        run, trial = archive.find(name, within)
        others = archive.searches_with(trial.design_id) if trial and not within else []
        if any((other.task, other.wire["model"]) != (run.task, run.wire["model"]) for other in others):
            uses = ", ".join(f"{other.id} ({other.task['name']})" for other in others)
            raise InputError(f"Design {name} was tried with different tasks or models: {uses}. Choose with --run.")
        if trial is None and run.status != "finished":
            raise InputError(
                f"{run.id} has no winner yet. Finish it with `metasearch resume`, "
                "or name a run or design from `metasearch archive list`."
            )
        trial = trial or leader(archive.trials(run.id))
        return write_module(archive, run, trial, path)


def _design(name: str, runs_dir: Path) -> Design:
    if name.endswith(".py") or Path(name).is_file():
        try:
            design = Design(design_in(read_text(Path(name))))
            check(design.source)
        except (DesignError, SyntaxError) as error:
            raise InputError(
                f"{name} is not a design: {error}. A design is a Python file with workflow(ctx)."
            ) from None
        return design
    with Archive(runs_dir, create=False) as archive:
        return Design(archive.find_design(name)[1].source)
