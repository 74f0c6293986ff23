"""Turn earlier runs into priors for the value model."""

import base64
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from metasearch.strategies.value_model import Prior

MAX_RUNS = 50
MAX_SAME_TASK_RUNS = 16
SAME_TASK = 0.9  # the likeness from which a run is taken to be on this task
TRUST = {"task": 0.8, "model": 0.7, "any": 0.5}

Effects = Mapping[str, np.ndarray]


class Earlier(NamedTuple):
    effects: Callable[[], Effects]  # fitted only if the run is used
    likeness: float  # of its task to this one, from 0 to 1
    same_model: bool

    @property
    def weight(self) -> float:
        return (0.1 + 0.9 * self.likeness) * (1 if self.same_model else 0.5)


def priors(runs: Sequence[Earlier]) -> list[Prior]:
    """A prior for each run on this task; one for this model's other tasks; and one for all other tasks."""
    runs = sorted(runs, key=lambda run: -run.weight)[:MAX_RUNS]
    same_task = [run for run in runs if run.likeness >= SAME_TASK][:MAX_SAME_TASK_RUNS]
    other_tasks = [run._replace(effects=cache(run.effects)) for run in runs if run.likeness < SAME_TASK]
    same_model = [run for run in other_tasks if run.same_model]
    total = max(1, sum(run.weight for run in same_task))
    result = [Prior(run.effects(), TRUST["task"] * run.weight / total) for run in same_task]
    discount = 3 if same_task else 1  # other tasks count for less once there are runs on this one
    if same_model:
        result.append(Prior(_mean(same_model), TRUST["model"] / discount))
    if other_tasks:
        result.append(Prior(_mean(other_tasks), TRUST["any"] / discount))
    return result


def _mean(runs: Sequence[Earlier]) -> Effects:
    """The weighted mean of the runs' effects. If the weights add up to less than one, it shrinks towards zero."""
    total = max(1, sum(run.weight for run in runs))
    mean: dict[str, np.ndarray] = {}
    for run in runs:
        for group, effect in run.effects().items():
            mean[group] = mean.get(group, 0) + effect * run.weight / total
    return mean


def as_rows(run_priors: Sequence[Prior]) -> list[list[str]]:
    """A row for the archive from each prior: its trust, then each feature group's name and half-precision vector."""
    rows = []
    for prior in run_priors:
        row = [repr(prior.trust)]
        for group, effect in prior.effects.items():
            encoded = base64.b64encode(effect.astype("<f2").tobytes()).decode()
            row.append(f"{group} {encoded}")
        rows.append(row)
    return rows


def from_rows(rows: Sequence[Sequence[str]]) -> tuple[Prior, ...]:
    return tuple(map(_from_row, rows))


def _from_row(row: Sequence[str]) -> Prior:
    trust, *cells = row
    effects = {}
    for cell in cells:
        group, encoded = cell.split()
        effects[group] = np.frombuffer(base64.b64decode(encoded), "<f2").astype(float)
    return Prior(effects, float(trust))
