"""Turn earlier runs into priors for the value model."""

import base64
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from metasearch.strategies.value_model import Prior

MOST_RUNS, OWN_LESSONS = 50, 16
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
    runs = sorted(runs, key=lambda run: -run.weight)[:MOST_RUNS]
    own = [run for run in runs if run.likeness >= SAME_TASK][:OWN_LESSONS]
    others = [run._replace(effects=cache(run.effects)) for run in runs if run.likeness < SAME_TASK]
    total = max(1, sum(run.weight for run in own))
    found = [Prior(run.effects(), TRUST["task"] * run.weight / total) for run in own]
    for name, group in (("model", [run for run in others if run.same_model]), ("any", others)):
        if group:
            found.append(Prior(_mean(group), TRUST[name] / (1 + 2 * bool(own))))
    return found


def _mean(runs: Sequence[Earlier]) -> Effects:
    """Weights that add up to less than one leave it nearer to nothing."""
    total, found = max(1, sum(run.weight for run in runs)), dict[str, np.ndarray]()
    for run in runs:
        for view, effect in run.effects().items():
            found[view] = found.get(view, 0) + effect * run.weight / total
    return found


def as_rows(taught: Sequence[Prior]) -> list[list[str]]:
    """For the archive: each prior's trust, then the name and half-precision vector of each view."""
    return [
        [
            repr(trust),
            *(f"{view} {base64.b64encode(e.astype('<f2').tobytes()).decode()}" for view, e in effects.items()),
        ]
        for effects, trust in taught
    ]


def from_rows(rows: Sequence[Sequence[str]]) -> tuple[Prior, ...]:
    def effects(cells: Sequence[str]) -> Effects:
        return {
            view: np.frombuffer(base64.b64decode(text), "<f2").astype(float) for view, text in map(str.split, cells)
        }

    return tuple(Prior(effects(cells), float(trust)) for trust, *cells in rows)
