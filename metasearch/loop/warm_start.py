"""What earlier searches hand on: winners to race like any other design, and a prior for the value model."""

from collections.abc import Sequence
from dataclasses import replace

from metasearch.design import Design
from metasearch.loop.settings import Settings
from metasearch.runtime.recall import Example, Memory
from metasearch.space import SLOTS, Space
from metasearch.store import Archive, Run, Trial, leader
from metasearch.strategies.copying import copied_rows
from metasearch.strategies.value_model import transferred
from metasearch.tasks import Row, Task

DESIGNS = 2
LATEST_RUNS = 50
SAMPLE_ROWS = 20
OTHER_MODEL = 0.5  # how much a run counts if its executor was not this one


def warmed(settings: Settings, archive: Archive, task: Task, train: Sequence[Row], space: Space) -> Settings:
    """`settings` with what runs on the same metric found. Test scores play no part."""
    runs = [run for run in archive.searches() if run.status == "finished" and run.task["metric"] == task.metric]
    runs = runs[::-1][:LATEST_RUNS]
    own = _sketch(task.instructions, train)
    sketches = [_sketch(run.task["instructions"], archive.snapshot(run.snapshot_id)) for run in runs]
    itself, *others = Memory([Example(sketch, "") for sketch in (own, *sketches)]).similarity(own)
    likeness = {
        run.id: other / itself * (1 if run.settings["model"]["name"] == settings.model.name else OTHER_MODEL)
        for run, other in zip(runs, others, strict=True)
    }
    scored = {run.id: [trial for trial in archive.trials(run.id) if trial.score is not None] for run in runs}
    runs = sorted((run for run in runs if scored[run.id]), key=lambda run: -likeness[run.id])
    prior = transferred(space, [(scored[run.id], likeness[run.id]) for run in runs])
    winners = _winners([(run, leader(scored[run.id])) for run in runs], task, space)
    return replace(settings, imported=winners, options=replace(settings.options, prior=prior))


def _winners(leaders: Sequence[tuple[Run, Trial]], task: Task, space: Space) -> tuple[tuple[str, str], ...]:
    """The run and source of the first few that this search may use."""
    found: dict[str, tuple[str, str]] = {}
    rows = [*task.rows, *(row for given in task.given.values() for row in given)]  # training there may be test here
    for run, trial in leaders:
        design = Design(trial.source)
        factors = space.factors(design)
        allowed = all(factors[slot] in space.modules[slot] or factors[slot].startswith("new-") for slot in SLOTS)
        if trial.step and allowed and not copied_rows(design, rows):
            found.setdefault(design.id, (run.id, design.source))
        if len(found) == DESIGNS:
            break
    return tuple(found.values())


def _sketch(instructions: str, rows: Sequence[Sequence[str]]) -> str:
    return " ".join([instructions, *(row[0][:500] for row in rows[:SAMPLE_ROWS])])
