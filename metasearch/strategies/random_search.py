"""Independent draws from the space: the reference that any cleverer strategy has to beat."""

from random import Random
from typing import TYPE_CHECKING

from metasearch.design import Design, knobs, set_knob
from metasearch.space import Space
from metasearch.strategies.history import History, Proposal

if TYPE_CHECKING:
    import optuna

DRAWS = 200


def suggest(space: Space, trial: "optuna.Trial") -> Design:
    """The space as Optuna sees it: a module for each slot, then the knobs of the modules chosen."""
    choice = {slot: str(trial.suggest_categorical(slot, list(modules))) for slot, modules in space.modules.items()}
    source = space.compose(choice).source
    for knob in knobs(source):
        module = choice.get(knob.name.partition(".")[0], "")
        source = set_knob(source, knob.name, trial.suggest_categorical(f"{module}:{knob.name}", knob.choices))
    return Design(source)


class RandomSearch:
    def __init__(self, space: Space) -> None:
        self._space = space

    def ask(self, history: History, rng: Random) -> Proposal | None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(rng.getrandbits(32)))
        draws = (suggest(self._space, study.ask()) for _ in range(DRAWS))
        return next((Proposal(design, "random") for design in draws if design.id not in history.seen), None)
