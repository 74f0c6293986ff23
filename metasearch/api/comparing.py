"""Search with several strategies and seeds, on one task under the same limits."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

from metasearch.api import searches
from metasearch.errors import InputError
from metasearch.evaluation.league import Played, league
from metasearch.home import Home
from metasearch.loop.models import chosen_models
from metasearch.loop.observer import Observer
from metasearch.loop.opening import check_fit, open_problem
from metasearch.loop.session import task_record
from metasearch.loop.settings import Settings
from metasearch.models.budget import Limits
from metasearch.output import check_writable
from metasearch.store import Archive, Run, leader, total_usd
from metasearch.strategies.plugins import catalogue, code_of
from metasearch.tasks.task import fingerprint
from metasearch.web.league import write_league
from metasearch.web.report import MARK
from metasearch.wording import dollars

MOST_SEEDS = 100


def compare(
    settings: Settings,
    strategies: str | Sequence[str],
    seeds: int,
    home: Home,
    plot: Path | None,
    observer: Observer,
) -> dict[str, Any]:
    """Searches that the archive already holds for the same task and settings are used, or resumed."""
    if not (isinstance(seeds, int) and 1 <= seeds <= MOST_SEEDS):
        raise InputError(f"--seeds must be a whole number from 1 to {MOST_SEEDS}.")
    names = _names(strategies)
    if plot:
        check_writable(plot, MARK, "a report")
    mark, plans = _planned(settings, names, seeds, observer)
    ended: dict[str, list[str]] = {name: [] for name, _ in plans}
    for place, (name, plan) in enumerate(plans, 1):
        observer.entering(name, plan.seed, place, len(plans))
        result = _searched(plan, home, observer)
        if result["status"] == "paused":
            return _report({}, seeds, home) | {"status": "paused", "stop_reason": result["stop_reason"]}
        ended[name].append(result["run"])
    return _report(ended, seeds, home, plot or home.folder / f"comparison-{mark[:6]}.html")


def _names(given: str | Sequence[str]) -> list[str]:
    listed = [name.strip() for text in ([given] if isinstance(given, str) else given) for name in str(text).split(",")]
    if not (names := dict.fromkeys(filter(None, listed))):
        raise InputError("--strategy names none. Pass some of `metasearch strategies`, or all.")
    return list(names)


def _planned(settings: Settings, names: list[str], seeds: int, observer: Observer) -> tuple[str, list[Any]]:
    """The comparison's name, and each search with its strategy. All that can be refused is refused before the first."""
    settings = replace(settings, warm_start=False, comparison="unnamed")
    every = (each for name in names for each in (catalogue() if name == "all" else [name]))
    entries = {name: replace(settings, strategy=name).checked_strategy() for name in every}
    with open_problem(None, settings, observer) as (task, rows, space):
        names = [name for name, entry in entries.items() if name in names or entry.acts or not task.environment]
        for name in names:
            check_fit(entries[name], replace(settings, strategy=name), task)
        uses_meta = any(entry.uses_meta for entry in entries.values())
        most = chosen_models(settings, task, rows, uses_meta, searching=True, check=True).limits.usd
        same = (
            asdict(replace(settings.anchored(), seed=0, concurrency=None, cluster=None, challengers=None)),
            task_record(task, rows),
        )
        mark = fingerprint([[repr(same), *(m.source for slot in space.modules.values() for m in slot.values())]])
    if most and settings.limits.usd is None:
        raise InputError(f"A comparison makes {len(names) * seeds} searches. Pass --budget, the most for each of them.")
    if most:
        observer.notice(
            f"{len(names) * seeds} searches of {dollars(most)} each may spend {dollars(len(names) * seeds * most)}."
        )
    return mark, [
        (name, replace(settings, strategy=name, seed=settings.seed + n, comparison=f"{mark} {code_of(name)}"))
        for n, name in product(range(seeds), names)
    ]


def _searched(settings: Settings, home: Home, observer: Observer) -> dict[str, Any]:
    with Archive(home) as archive:
        wanted = settings.comparison, settings.seed
        earlier = [
            run for run in archive.searches() if (run.settings.get("comparison"), run.settings["seed"]) == wanted
        ]
    if earlier:
        return searches.resume(
            earlier[0].id,
            home,
            observer,
            Limits(),
            {"concurrency": settings.concurrency, "cluster": settings.cluster or "none"},
            settings.task.objects,
        )
    return searches.search(settings, home, observer, time.monotonic())


def _report(ended: dict[str, list[str]], seeds: int, home: Home, plot: Path | None = None) -> dict[str, Any]:
    with Archive(home) as archive:
        runs = {name: [archive.find(each)[0] for each in ids] for name, ids in ended.items()}
        table = league({name: [_played(archive, run) for run in each] for name, each in runs.items()}) if runs else []
        every = [run for each in runs.values() for run in each]
        paid = total_usd(charge for run in every for charge in archive.charges(run.id) if not charge.cached)
        found = {
            "status": "finished",
            "stop_reason": "",
            "seeds": seeds,
            "priced": any(run.priced for run in every),
            "paid_usd": paid,
            "strategies": [entry | {"runs": list(map(_listed, runs[entry["strategy"]]))} for entry in table],
            "plot": plot and str(plot),
        }
        if plot:
            write_league(archive, found, every[0], plot)
    return found


def _played(archive: Archive, run: Run) -> Played:
    trials, result = archive.trials(run.id), run.result
    tests = (
        [e for e in archive.episodes(run.id, result[role]["id"]) if e.split == "test"]
        for role in ("winner", "baseline")
    )
    ours, theirs = ({episode.position: episode.score for episode in test} for test in tests)
    rows = range(next(row for row in range(len(ours) + 1) if row not in ours or row not in theirs))
    figures = {name: result[name] for name in ("designs", "tokens", "spent_usd")} | {"cost": leader(trials).cost}
    figures["unusable"] = sum(trial.status == "rejected" and not trial.declined for trial in trials)
    return Played([ours[row] for row in rows], [theirs[row] for row in rows], figures)


def _listed(run: Run) -> dict[str, Any]:
    winner = run.result["winner"]
    about = {"run": run.id, "seed": run.settings["seed"], "stop_reason": run.stop_reason, "winner": winner["id"]}
    return about | {"description": winner["description"], "test_score": winner["test_score"]}
