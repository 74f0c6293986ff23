"""Read, report on and share what past runs found."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from metasearch import store, wording
from metasearch.api.durations import latency_from
from metasearch.api.flags import File
from metasearch.api.results import (
    Agent,
    DesignInfo,
    Difference,
    EpisodeInfo,
    Recommendation,
    Result,
    RunInfo,
    Tested,
)
from metasearch.design import Design
from metasearch.errors import InputError
from metasearch.evaluation import pareto
from metasearch.evaluation.differences import row_differences, source_diff
from metasearch.evaluation.prompt_change import prompt_change
from metasearch.explain.designs import designs_of, rows_right
from metasearch.explain.results import explained_result
from metasearch.home import Home
from metasearch.loop.outcome import advised, recommended
from metasearch.loop.summary import ChangedRow, PromptChange
from metasearch.space.prompt import differ_only_in_prompt
from metasearch.store import queries
from metasearch.store.copying import copy_archive
from metasearch.store.live import spend_of


class Archive:
    """Every run, design and episode in a folder or a `db`. An id's start is enough; the default is the latest."""

    def __init__(self, runs_dir: File = "runs", db: str | None = None) -> None:
        self.runs_dir = Path(runs_dir)
        self._home = Home.of(runs_dir, db)

    def runs(self) -> list[RunInfo]:
        """Newest first."""
        if not self._home.exists:
            return []
        with self._open() as archive:
            return [self._info(archive, run) for run in queries.runs(archive, queries.Window()).rows]

    def result(self, run: str | None = None) -> Result:
        """A search's verdict, winner and front."""
        with self._open() as archive:
            found = archive.find(run)[0]
            if not found.result or found.status == "running":  # a resumed run holds its last one, even once killed
                resume = self._resume(found)
                raise InputError(
                    f"{found.id} has no result yet. Wait for it if it is running, or go on with `{resume}`."
                )
            return Result.of(explained_result(archive, found), self._home)

    def designs(
        self,
        run: str | None = None,
        *,
        text: str = "",
        operator: str | None = None,
        status: str | None = None,
        min_score: float | None = None,
        front: bool = False,
        sort: str = "",
        limit: int | None = None,
    ) -> list[DesignInfo]:
        """The scored designs of one run or of all, in the order in which they were tried.

        `text` is sought in ids, descriptions, rationales and code, and in the names of designs and of their runs.
        `front` keeps each run's best design at each cost. `sort` is score, rows, cost, latency, operator or step, with
        a minus for the highest first.
        """
        if sort and sort.removeprefix("-") not in queries.DESIGN_ORDERS:
            raise InputError(f"Designs cannot be sorted by {sort!r}. Use one of {', '.join(queries.DESIGN_ORDERS)}.")
        if not (run or self._home.exists):
            return []
        with self._open() as archive:
            run_id = archive.find(run)[0].id if run else None
            runs = {each.id: each for each in archive.runs("search", "imported")}

            @cache
            def reader(run_id: str) -> _DesignReader:
                return _DesignReader(archive, runs.get(run_id) or archive.find(run_id)[0])  # it may have just begun

            found = queries.designs(
                archive,
                queries.Window(text, sort),
                lambda run_id, step: reader(run_id).name(step),
                min_score=min_score,
                run_id=run_id,
                operator=operator,
                status=status,
            )
            wanted = [(run_id, step) for run_id, step in found.rows if not front or step in reader(run_id).front]
            return [reader(run_id).at(step) for run_id, step in wanted[:limit]]

    def design(self, name: str | None = None, run: str | None = None) -> DesignInfo:
        """One design, or a run's leading one. `run` chooses among the runs that tried it."""
        with self._open() as archive:
            found, trial = archive.find_design(name, run)
            return _DesignReader(archive, found).design(trial)

    def recommend(
        self,
        run: str | None = None,
        *,
        max_cost: float | None = None,
        max_latency: str | float | None = None,
        max_tokens: float | None = None,
    ) -> Recommendation:
        """A search's best design under new limits: dollars per 1,000 inputs, time, or if it is free, tokens.

        A finished search's `recommended` design goes before its winner.
        """
        ceilings = pareto.Ceilings(max_cost, latency_from(max_latency))
        with self._open() as archive:
            found = archive.find(run)[0]
            trials = queries.steps(archive, found.id)
        if found.status not in ("finished", "open"):
            raise InputError(f"{found.id} has not ended its search. Go on with `{self._resume(found)}`.")
        if found.priced and max_tokens is not None:
            raise InputError(f"The costs of {found.id} are in dollars. Pass --max-cost.")
        if not found.priced and max_cost is not None:
            raise InputError(f"The costs of {found.id} are in tokens. Pass --max-tokens.")
        if max_tokens is not None and not 0 < max_tokens < math.inf:
            raise InputError(f"--max-tokens must be a number above zero, not {max_tokens}.")
        stored = pareto.Ceilings(**found.settings.get("ceilings", {}))
        cost_per_thousand = 1000 * max_tokens if max_tokens else max_cost or stored.usd
        ceilings = pareto.Ceilings(cost_per_thousand, ceilings.seconds or stored.seconds)
        best = pareto.undominated(trials, ceilings, recommended(found))
        with self._open() as archive:
            pool = list(map(_DesignReader(archive, found).design, best))
        return Recommendation(run=found.id, design=next(iter(pool), None), pool=pool)

    def episodes(self, design: str | Agent | None = None, run: str | None = None) -> list[EpisodeInfo]:
        """A design's episodes. Those on test rows are left out until the run has finished."""
        with self._open() as archive:
            found, trial = _find(archive, design, run)
            episodes = archive.episodes(found.id, trial.design_id)
        shown = [episode for episode in episodes if episode.split != "test" or found.shows_test]
        shown.sort(key=lambda episode: episode.split)
        return [EpisodeInfo.model_validate(episode, from_attributes=True) for episode in shown]

    def diff(self, first: str | Agent, second: str | Agent | None = None, run: str | None = None) -> Difference:
        """From `first` to `second`; with one design, from its parent to it. Rows are compared within one run."""
        with self._open() as archive:
            found, new = _find(archive, second or first, run)
            if not (second or new.parents):
                raise InputError(f"Design {new.design_id} has no parent. Name two designs.")
            old_run, old = _find(archive, first if second else new.parents[0], run)
            names = designs_of(archive, old_run).name(old), designs_of(archive, found).name(new)
            rows = row_differences(archive, found, str(old.design_id), str(new.design_id))
        change = prompt_change(old, new, found.task["instructions"]) if old_run.id == found.id else None
        return Difference(
            run=found.id,
            first=str(old.design_id),
            second=str(new.design_id),
            first_name=names[0],
            second_name=names[1],
            diff=source_diff(old, new),
            prompt_change=PromptChange(**change) if change else None,
            only_prompt=bool(change) and differ_only_in_prompt(Design(old.source), Design(new.source)),
            shared_rows=rows.shared,
            fixed=[ChangedRow(**row._mapping) for row in rows.fixed],
            broken=[ChangedRow(**row._mapping) for row in rows.broken],
        )

    def report(self, run: str | None = None, path: File = "report.html", *, rows: bool = True) -> Path:
        """Write a run as one HTML file that needs nothing else. With `rows`, it shows some examples in full."""
        from metasearch.web.report import write_report

        with self._open() as archive:
            write_report(archive, archive.find(run)[0], Path(path), rows)
        return Path(path)

    def export_runs(self, path: File, runs: Sequence[str] = (), *, rows: bool = False) -> dict[str, Any]:
        """Write finished searches' designs and scores, all by default. With `rows`, their rows and traces too."""
        from metasearch.api.sharing import write_bundle

        with self._open() as archive:
            return write_bundle(archive, [runs] if isinstance(runs, str) else runs, Path(path), rows)

    def import_runs(self, path: File) -> dict[str, Any]:
        """Add the runs of such a file. Their designs run only in the sandbox, and are scored anew before any use."""
        from metasearch.api.sharing import read_bundle

        return read_bundle(Path(path), self._home)

    def copy_to(self, db: str) -> dict[str, Any]:
        """Copy all of the folder's own archive into PostgreSQL, cached calls included. The SQLite file is kept."""
        destination = Home.of(self.runs_dir, db)
        if not destination.db:
            raise InputError("Name the database to copy into, as in --db postgresql://USER@HOST/DATABASE.")
        with store.Store(Home(self.runs_dir), create=False) as source, store.Store(destination) as target:
            counts = Counter(copy_archive(source, target))
        tables = {"runs": "run", "episodes": "episode", "calls": "call", "skipped": "skipped"}
        return {"db": destination.shown_db} | {name: counts[table] for name, table in tables.items()}

    def _open(self) -> store.Store:
        return store.Store(self._home, create=False)

    def _resume(self, run: store.Run) -> str:
        return wording.command(f"resume {run.id}", self._home)

    def _info(self, archive: store.Store, run: store.Run) -> RunInfo:
        spend = spend_of(archive, run)
        return RunInfo(
            id=run.id,
            kind=run.kind,
            status=archive.live_status(run),
            started=datetime.fromtimestamp(run.created).astimezone().isoformat(timespec="seconds"),
            task=run.task["name"],
            model=run.settings["model"]["name"],
            method=run.method,
            verdict=run.result.get("verdict") if run.shows_test else None,
            gain=run.result.get("gain") if run.shows_test else None,
            spent_usd=spend.usd,
            tokens=spend.tokens,
            **_advice(run),
        )


class _DesignReader:
    """Makes the `DesignInfo` of one run's trials."""

    def __init__(self, archive: store.Store, run: store.Run) -> None:
        self._home = archive.home
        self._run = run
        self._recommended = recommended(run)
        self._designs = designs_of(archive, run)
        self._fates = self._designs.fates()
        self.front = {trial.step for trial in pareto.front(self._designs.trials())}

    def name(self, step: int) -> str:
        return self._designs.name(self._designs.trials()[step])

    def at(self, step: int) -> DesignInfo:
        return self.design(self._designs.trials()[step])

    def design(self, trial: Any) -> DesignInfo:
        run = self._run
        own = {name: getattr(trial, name) for name in DesignInfo.model_fields if hasattr(trial, name)}
        return DesignInfo(
            **own,
            id=trial.design_id,
            run=run.id,
            cost_unit="usd" if run.priced else "tokens",
            test_score=run.test_score(trial.design_id),
            tested=_tested(run, trial.design_id),
            winner=run.winner == trial.design_id,
            front=trial.step in self.front,
            recommended=self._recommended == trial.design_id,
            name=self._designs.name(trial),
            right=rows_right(self._designs.row_scores(trial)),
            fate=str(self._fates.of(trial)),
            imported=run.kind == "imported",
        ).placed(self._home, run.id)


def _find(archive: store.Store, design: str | Agent | None, run: str | None) -> tuple[store.Run, store.Trial]:
    """An id stands for the design in the latest run that tried it. A design that the API returned knows its run."""
    if isinstance(design, Agent):
        return archive.find_design(design.id, run or design._run)
    return archive.find_design(design, run)


def _advice(run: store.Run) -> dict[str, Any]:
    if not run.winner:
        return {}
    result = advised(run)
    fields = {name: result[name] for name in ("incumbent", "gain_over_incumbent", "outcome", "recommended")}
    goal = {"goal": result.get("goal", "quality"), "saving": result.get("saving")}
    return fields | goal | {"advice": wording.short_advice(result)}


def _tested(run: store.Run, design_id: str) -> Tested | None:
    figures = run.test_figures(design_id)
    if not figures:
        return None
    return Tested(
        score=figures["test_score"],
        rows=figures.get("test_rows", run.result["test_rows"]),
        cost=figures["usd_per_input" if run.priced else "tokens_per_input"],
        latency=figures.get("seconds_per_input", 0),
    )
