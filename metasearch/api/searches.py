"""Start, resume and finish a search."""

import json
import time
from pathlib import Path
from typing import Any

from metasearch.errors import Paused
from metasearch.export import write_module
from metasearch.loop import verdict
from metasearch.loop.observer import Observer
from metasearch.loop.opening import open_search, stored_settings
from metasearch.loop.settings import Settings
from metasearch.store import Archive, Run


def search(settings: Settings, runs_dir: Path, observer: Observer, started: float | None = None) -> dict[str, Any]:
    """Run a new search. `started`, on `time.monotonic`, is when the time limit began."""
    return _drive(None, settings, runs_dir, observer, started or time.monotonic())


def resume(name: str | None, runs_dir: Path, observer: Observer) -> dict[str, Any]:
    """Go on with a paused search, within what is left of its limits. A finished or open one returns its result."""
    run = find_run(name, runs_dir)
    if run.status in ("finished", "open"):
        return run.result
    return _drive(run, stored_settings(run), runs_dir, observer, time.monotonic())


def finish(name: str | None, runs_dir: Path, observer: Observer) -> dict[str, Any]:
    """Try no more designs, and open the test rows."""
    run = find_run(name, runs_dir)
    if run.status == "finished":
        return run.result
    return _drive(run, stored_settings(run), runs_dir, observer, None, finishing=True)


def find_run(name: str | None, runs_dir: Path) -> Run:
    with Archive(runs_dir, create=False) as archive:
        return archive.find(name)[0]


def _drive(
    run: Run | None,
    settings: Settings,
    runs_dir: Path,
    observer: Observer,
    started: float | None,
    finishing: bool = False,
) -> dict[str, Any]:
    proposing = not finishing and not (run and run.stop_reason)
    with open_search(run, settings, runs_dir, observer, started, proposing=proposing) as loop:
        session, run = loop.session, loop.session.evaluator.run
        run.test_openings += run.status == "open" and run.test_rows is not None  # the same rows, for a new winner
        run.status, rule, extra = "running", None, {}
        session.save()
        try:
            loop.explore(stop="it was told to finish" if finishing else "")
            testing = finishing or not settings.hold or run.test_rows is not None
            observer.stopped(run.stop_reason, testing)
            if testing:
                observer.working("Testing the winner and the direct prompt")
                rule = verdict.run_test(session, loop.contenders(loop.leader), loop.test_row(loop.leader, final=True))
                extra = {"export": str(runs_dir / run.id / "agent.py")}
            run.status = "finished" if testing else "open"
        except Paused as pause:
            run.status, extra = "paused", {"stop_reason": str(pause)}
        run.result = verdict.result(session.evaluator, loop.trials, rule) | extra
        session.save()
        if run.status == "finished":
            write_module(session.evaluator.archive, run, loop.leader, Path(extra["export"]))
            (runs_dir / run.id / "result.json").write_text(json.dumps(run.result, indent=2) + "\n")
    return run.result
