"""Searched, sorted and paged readings of the archive. They leave out sources and traces, which are most of its size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, String, Table, case, cast, func, or_, select
from sqlmodel import SQLModel

from metasearch.store.archive import Store
from metasearch.store.tables import Episode, Run, Trial

_TABLES: Mapping[str, Table] = SQLModel.metadata.tables
_RUN = _TABLES["run"].c
_TRIAL = _TABLES["trial"].c
_EPISODE = _TABLES["episode"].c
_LIGHT_TRIAL = [column for column in _TRIAL if column.name not in ("source", "positions", "notes")]
_SHOWN = 400  # characters of a listed episode's texts

RUN_ORDERS = {
    "started": _RUN.created,
    "task": _RUN.task["name"].as_string(),
    "gain": func.coalesce(_RUN.result["start"]["gain"]["mean"].as_float(), _RUN.result["gain"]["mean"].as_float()),
    "spend": _RUN.usd + _RUN.tokens / 10**12,
}
DESIGN_ORDERS = {name: _TRIAL[name] for name in ("step", "score", "rows", "cost", "latency", "operator")}
EPISODE_ORDERS = {name: _EPISODE[name] for name in ("position", "score", "tokens", "latency")}
OUTCOMES = {"right": _EPISODE.score >= 1, "wrong": _EPISODE.score < 1, "failed": _EPISODE.status != "ok"}


@dataclass(frozen=True)
class Window:
    """Which part of a list to read. A `sort` that starts with a minus puts the highest first."""

    text: str = ""
    sort: str = ""
    offset: int = 0
    limit: int | None = None


@dataclass(frozen=True)
class Found:
    rows: list[Any]
    total: int


def runs(archive: Store, window: Window, status: str = "") -> Found:
    query = select(*_RUN)
    if status in ("running", "stopped"):
        unended = archive.read(select(_RUN.id).where(_RUN.status == "running"))
        must_be_held = status == "running"
        query = query.where(_RUN.id.in_([row.id for row in unended if archive.is_held(row.id) == must_be_held]))
    elif status:
        query = query.where(_RUN.status == status)
    searched = (
        _RUN.id,
        RUN_ORDERS["task"],
        _RUN.settings["model"]["name"].as_string(),
        _RUN.settings["strategy"].as_string(),
    )
    found = _read(archive, query, window, searched, RUN_ORDERS, [_RUN.created.desc()])
    return Found([Run(**row._mapping) for row in found.rows], found.total)


def designs(archive: Store, window: Window, min_score: float | None = None, **equal: str | None) -> Found:
    """The designs that have a score. `equal` may give a run_id, an operator and a status."""
    query = select(_TRIAL.run_id, _TRIAL.step).where(_TRIAL.score >= (min_score or 0))
    query = query.where(*(_TRIAL[name] == value for name, value in equal.items() if value))
    started = select(_RUN.created).where(_RUN.id == _TRIAL.run_id).scalar_subquery()
    searched = _TRIAL.design_id, _TRIAL.description, _TRIAL.rationale, _TRIAL.source
    default_order = [_TRIAL.run_id, _TRIAL.step] if window.sort else [started, _TRIAL.step]
    keys = _read(archive, query, window, searched, DESIGN_ORDERS, default_order)
    trials: dict[tuple[Any, ...], Any] = {}
    for run_id in {key.run_id for key in keys.rows}:
        conditions = []
        if window.limit:
            conditions.append(_TRIAL.step.in_([key.step for key in keys.rows if key.run_id == run_id]))
        trials |= {(run_id, trial.step): trial for trial in steps(archive, run_id, *conditions)}
    return Found([trials[tuple(key)] for key in keys.rows], keys.total)


def operators(archive: Store) -> list[str]:
    return [name for (name,) in archive.read(select(_TRIAL.operator).distinct().order_by(_TRIAL.operator))]


def steps(archive: Store, run_id: str, *conditions: Any) -> list[Any]:
    """A run's trials without their sources."""
    return archive.read(select(*_LIGHT_TRIAL).where(_TRIAL.run_id == run_id, *conditions).order_by(_TRIAL.step))


def children(archive: Store, run_id: str, design_id: str) -> list[Any]:
    is_child = cast(_TRIAL.parents, String).contains(f'"{design_id}"', autoescape=True)
    return sorted(steps(archive, run_id, _TRIAL.score.is_not(None), is_child), key=lambda trial: -trial.score)


def run_named(archive: Store, run_id: str) -> Run | None:
    rows = archive.read(select(*_RUN).where(_RUN.id == run_id))
    return Run(**rows[0]._mapping) if rows else None


def trial_of(archive: Store, run: Run, design_id: str) -> Trial | None:
    """An evaluation has no trials, so its design is given as one."""
    if run.kind == "evaluate":
        if design_id != evaluated_design(archive, run.id):
            return None
        design = _TABLES["design"].c
        rows = archive.read(select(design.source).where(design.id == design_id))
        scored = {"score": run.result.get("score"), "rows": run.result.get("rows", 0), "status": run.status}
        return Trial(design_id=design_id, source=rows[0].source, operator="evaluate", **scored) if rows else None
    rows = archive.read(select(*_TRIAL).where(_TRIAL.run_id == run.id, _TRIAL.design_id == design_id))
    return Trial(**rows[0]._mapping) if rows else None


def incumbent(archive: Store, run: Run) -> Trial | None:
    """The user's own design, or else the baseline. An evaluation has neither."""
    query = select(*_TRIAL).where(_TRIAL.run_id == run.id, or_(_TRIAL.step == 0, _TRIAL.operator == "start"))
    rows = archive.read(query.order_by(_TRIAL.step.desc()).limit(1))
    return Trial(**rows[0]._mapping) if rows else None


def evaluated_design(archive: Store, run_id: str) -> str | None:
    rows = archive.read(select(_EPISODE.design_id).where(_EPISODE.run_id == run_id).limit(1))
    return rows[0].design_id if rows else None


def episodes(archive: Store, run: Run, design_id: str, window: Window, split: str = "", outcome: str = "") -> Found:
    texts = [_EPISODE[name] for name in ("input", "answer", "target", "feedback", "error")]
    figures = [_EPISODE[name] for name in ("split", "position", "score", "status", "tokens", "usd", "latency")]
    query = select(*figures, *(_shortened(text, text.name) for text in texts)).where(*_visible(run, design_id))
    if split:
        query = query.where(_EPISODE.split == split)
    if outcome in OUTCOMES:
        query = query.where(OUTCOMES[outcome])
    return _read(archive, query, window, texts, EPISODE_ORDERS, [_EPISODE.split, _EPISODE.position])


def episode(archive: Store, run: Run, design_id: str, split: str, position: int) -> Episode | None:
    query = select(*_EPISODE).where(*_visible(run, design_id), _EPISODE.split == split, _EPISODE.position == position)
    rows = archive.read(query)
    return Episode(**rows[0]._mapping) if rows else None


def neighbours(archive: Store, one: Episode) -> tuple[int | None, int | None]:
    """The positions before and after, among its design's episodes on that split."""
    own = [_EPISODE[name] == getattr(one, name) for name in ("run_id", "design_id", "split")]
    before = select(func.max(_EPISODE.position)).where(*own, _EPISODE.position < one.position)
    after = select(func.min(_EPISODE.position)).where(*own, _EPISODE.position > one.position)
    return archive.read(before)[0][0], archive.read(after)[0][0]


def shared_rows(archive: Store, run: Run, first: str, second: str) -> list[Any]:
    """The rows that both designs answered, test rows first, with each one's score and answer."""
    other = _TABLES["episode"].alias()
    same_row = [other.c[name] == _EPISODE[name] for name in ("run_id", "split", "position")]
    texts = {
        "input": _EPISODE.input,
        "target": _EPISODE.target,
        "first_answer": _EPISODE.answer,
        "second_answer": other.c.answer,
    }
    query = select(_EPISODE.split, _EPISODE.position, _EPISODE.score.label("first"), other.c.score.label("second"))
    query = query.add_columns(*(_shortened(text, name) for name, text in texts.items()))
    order = case({"test": 0, "validation": 1}, value=_EPISODE.split, else_=2), _EPISODE.position
    return archive.read(query.where(*_visible(run, first), *same_row, other.c.design_id == second).order_by(*order))


def _shortened(column: Any, label: str) -> Any:
    return func.substr(column, 1, _SHOWN, type_=column.type).label(label)


def _visible(run: Run, design_id: str) -> list[Any]:
    """The conditions that select a design's episodes, without those on test rows that are still sealed."""
    conditions = [_EPISODE.run_id == run.id, _EPISODE.design_id == design_id]
    if not run.shows_test:
        conditions.append(_EPISODE.split != "test")
    return conditions


def _read(
    archive: Store,
    query: Select[Any],
    window: Window,
    searched: Sequence[Any],
    orders: Mapping[str, Any],
    default_order: list[Any],
) -> Found:
    for word in window.text.replace("\0", " ").split()[:10]:
        query = query.where(or_(*(archive.database.has_text(column, word[:200]) for column in searched)))
    total = archive.read(query.with_only_columns(func.count(), maintain_column_froms=True))[0][0]
    sort_column = orders.get(window.sort.removeprefix("-"))
    if sort_column is not None:
        order = sort_column.desc() if window.sort.startswith("-") else sort_column.asc()
        query = query.order_by(order.nulls_last())
    return Found(archive.read(query.order_by(*default_order).offset(window.offset).limit(window.limit)), total)
