"""Optuna's Tree-structured Parzen Estimator, over the modules and the knobs that each brings."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from random import Random
from typing import Any, TypeVar

from metasearch.design import knobs
from metasearch.space import SLOTS, Space
from metasearch.store import Trial
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.random_search import RandomSearch, suggest

T = TypeVar("T")

STARTUP = 10  # random draws, as in Optuna
DRAWS = 20


def draws(choose: Callable[[Any], T], scored: Iterable[tuple[Mapping[str, Any], float]], rng: Random) -> Iterator[T]:
    """What `choose` makes of each next trial of a study that knows `scored`, which are parameters with their score."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=STARTUP, seed=rng.getrandbits(32), multivariate=True, group=True, constant_liar=False
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for parameters, score in scored:
        choose(fixed := optuna.trial.FixedTrial(dict(parameters)))
        study.add_trial(optuna.create_trial(params=fixed.params, distributions=fixed.distributions, value=score))
    return (choose(study.ask()) for _ in range(DRAWS))


class Tpe:
    def __init__(self, space: Space) -> None:
        self._space = space

    def ask(self, history: History, rng: Random) -> Proposal | None:
        known = [(found, _merit(trial)) for trial in history.scored if (found := self._parameters(trial))]
        new = (design for design in draws(partial(suggest, self._space), known, rng) if design.id not in history.seen)
        design = next(new, None)
        return Proposal(design, "tpe") if design else RandomSearch(self._space).ask(history, rng)

    def _parameters(self, trial: Trial) -> dict[str, Any] | None:
        """None for a design from outside the space."""
        modules, settings = {slot: trial.factors[slot] for slot in SLOTS}, knobs(trial.source)
        if any(name not in self._space.modules[slot] for slot, name in modules.items()):
            return None
        usual = {knob.name: knob.choices for knob in knobs(self._space.compose(modules).source)}
        if {knob.name for knob in settings} != set(usual) or any(k.value not in usual[k.name] for k in settings):
            return None
        return modules | {f"{modules.get(k.name.partition('.')[0], '')}:{k.name}": k.value for k in settings}


def _merit(trial: Trial) -> float:
    return 0 if trial.status == "over" else trial.score or 0
