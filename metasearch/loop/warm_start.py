"""What earlier searches hand on: winners to race like any other design, and priors for the value model."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from metasearch.design import Design, DesignError
from metasearch.design.constants import assigned
from metasearch.design.edit import REWRITTEN_PROMPT
from metasearch.design.source import defined_names, definitions
from metasearch.loop.settings import Settings
from metasearch.runtime.recall import Example, Memory
from metasearch.space import SLOTS, Space
from metasearch.space.frames import reframed
from metasearch.space.prompt import missing_passages, prompt_of
from metasearch.space.space import NEW_CODE
from metasearch.store import Run, Store, Trial, leader
from metasearch.strategies.copying import copied_rows
from metasearch.strategies.transfer import Earlier, Effects, as_rows, priors
from metasearch.strategies.tuning import tuned, tuning_of
from metasearch.strategies.value_model import ValueModel
from metasearch.tasks import Row, Task
from metasearch.tasks.set_metrics import metric_name
from metasearch.tasks.task import fingerprint

MAX_WINNERS = 2
LATEST_RUNS = 100
COMPARED_ROWS = 20
OTHER_METRIC_WEIGHT = 0.25  # of its relevance, for a task that is scored another way


class WarmStart(NamedTuple):
    winners: tuple[tuple[str, str], ...]  # the run and the source of each
    priors_id: str | None  # the snapshot that holds the value model's priors


class _EarlierSearch(NamedTuple):
    run: Run
    scored: list[Trial]
    evidence: Earlier


def warm_start(settings: Settings, archive: Store, task: Task, train: Sequence[Row], space: Space) -> WarmStart:
    """Test scores play no part."""
    searches = _earlier_searches(settings, archive, task, train, space)
    metric = metric_name(task)
    leaders = [(each.run, leader(each.scored)) for each in searches if each.run.task["metric"] == metric]
    rows = as_rows(priors([each.evidence for each in searches if len(each.scored) > 1]))
    priors_id = fingerprint(rows) if rows else None
    if priors_id:
        archive.add_snapshot(priors_id, rows)
    return WarmStart(_winners(leaders, task, space), priors_id)


def _earlier_searches(
    settings: Settings, archive: Store, task: Task, train: Sequence[Row], space: Space
) -> list[_EarlierSearch]:
    """The latest finished searches, with those most like this one first."""
    kinds = ["search"] if settings.allow_unconfined else ["search", "imported"]  # a stranger's code runs only confined
    runs = [run for run in reversed(archive.runs(*kinds)) if run.status == "finished"]
    runs = [run for run in runs if not run.task.get("program")][:LATEST_RUNS]
    own_sample = _sample_text(task.instructions, train)
    samples = [_sample_text(run.task["instructions"], archive.snapshot(run.snapshot_id)) for run in runs]
    memory = Memory([Example(sample, "") for sample in (own_sample, *samples)])
    own_similarity, *similarities = memory.similarity(own_sample)
    searches = []
    for run, similarity in zip(runs, similarities, strict=True):
        scored = [trial for trial in archive.trials(run.id) if trial.score is not None]
        if not scored:
            continue
        relevance = similarity / own_similarity
        if run.task["metric"] != metric_name(task):
            relevance *= OTHER_METRIC_WEIGHT
        same_model = run.settings["model"]["name"] == settings.model.name
        evidence = Earlier(partial(_effects, space, scored), relevance, same_model)
        searches.append(_EarlierSearch(run, scored, evidence))
    return sorted(searches, key=lambda search: -search.evidence.weight)


def _effects(space: Space, scored: Sequence[Trial]) -> Effects:
    return ValueModel(space, scored).effects()


def _winners(leaders: Sequence[tuple[Run, Trial]], task: Task, space: Space) -> tuple[tuple[str, str], ...]:
    """The run and source of the first few that this search may use."""
    found: dict[str, tuple[str, str]] = {}
    # An earlier run's training row may be one of our test rows.
    rows = [*task.rows, *(row for given in task.given.values() for row in given)]
    for run, trial in leaders:
        if run.task.get("documents") and not task.documents:
            continue
        try:
            design = reframed(
                _without_foreign_prompts(Design(trial.source), run, task), task.answers.is_own, bool(task.documents)
            )
            space.check_allowed(design)
        except DesignError:
            continue
        factors = space.factors(design)
        allowed = all(factors[slot] in space.modules[slot] or factors[slot].startswith(NEW_CODE) for slot in SLOTS)
        is_new = trial.step and design.id != space.baseline.id
        if is_new and allowed and not trial.copied_rows and not copied_rows(design, rows):
            found.setdefault(design.id, (run.id, design.source))
        if len(found) == MAX_WINNERS:
            break
    return tuple(found.values())


def _without_foreign_prompts(design: Design, run: Run, task: Task) -> Design:
    """A rewritten prompt is handed on only if it is a rewrite of these very instructions, with what they keep."""

    def is_foreign(prompt: str) -> bool:
        return run.task["instructions"] != task.instructions or bool(missing_passages(prompt, task.kept))

    if REWRITTEN_PROMPT in defined_names(definitions(design.source)) and is_foreign(prompt_of(design, "")):
        design = assigned(design, REWRITTEN_PROMPT, "")
    for site, settings in tuning_of(design).items():
        if settings.get("instruction") and is_foreign(str(settings["instruction"])):
            design = tuned(design, {site: {"instruction": ""}})
    return design


def _sample_text(instructions: str, rows: Sequence[Sequence[str]]) -> str:
    return " ".join([instructions, *(row[0][:500] for row in rows[:COMPARED_ROWS])])
