"""Designs from earlier searches that are worth trying first. They are raced like any other."""

from collections.abc import Sequence

from metasearch.design import Design
from metasearch.runtime.recall import Example, Memory
from metasearch.space import SLOTS, Space
from metasearch.store import Archive, leader
from metasearch.strategies.copying import copied_rows
from metasearch.tasks import Row, Task

DESIGNS = 2
LATEST_RUNS = 50
SAMPLE_ROWS = 20


def earlier_winners(archive: Archive, task: Task, train: Sequence[Row], space: Space) -> list[tuple[str, str]]:
    """The run and source of winners on the same metric, the most similar task first. Test scores play no part."""
    runs = [run for run in archive.searches() if run.status == "finished"]
    runs = [run for run in runs if run.result["winner"]["id"] != run.result["baseline"]["id"]]
    runs = [run for run in runs if run.task["metric"] == task.metric][::-1][:LATEST_RUNS]
    sketches = [Example(_sketch(run.task["instructions"], archive.snapshot(run.snapshot_id)), run.id) for run in runs]
    found: dict[str, tuple[str, str]] = {}
    for similar in Memory(sketches).recall(_sketch(task.instructions, train), len(runs), asked=""):
        design = Design(leader(archive.trials(similar.target)).source)
        factors = space.factors(design)
        allowed = all(factors[slot] in space.modules[slot] or factors[slot].startswith("new-") for slot in SLOTS)
        # Rows that were training rows there may be test rows here.
        if allowed and not copied_rows(design, [*task.rows, *(row for rows in task.given.values() for row in rows)]):
            found.setdefault(design.id, (similar.target, design.source))
        if len(found) == DESIGNS:
            break
    return list(found.values())


def _sketch(instructions: str, rows: Sequence[Sequence[str]]) -> str:
    return " ".join([instructions, *(row[0][:500] for row in rows[:SAMPLE_ROWS])])
